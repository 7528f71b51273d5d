#include "core/launch/addresses.hpp"

#include <optional>

#include "core/base/error.hpp"
#include "core/launch/clashes.hpp"

namespace permuted {
namespace {

Int number_of(const void* pointer) {
  return static_cast<Int>(reinterpret_cast<std::uintptr_t>(pointer));
}

void check_lists(const Problem& problem, const Addresses& addresses) {
  const Int length = problem.stages.list_capacity > 0 ? problem.tensors : 0;
  const Int sources = std::ssize(addresses.list(kSource));
  const Int destinations = std::ssize(addresses.list(kDestination));
  if (sources != length || destinations != length) {
    reject("list_length: it is {}, but there are lists of {} sources and {} destinations", length,
           sources, destinations);
  }
}

bool has_one_memory(const Addresses& addresses) {
  return std::ranges::equal(addresses.all(kSource), addresses.all(kDestination));
}

[[noreturn]] void reject_clash(const Problem& problem, const Clash& clash) {
  const std::string& other = problem.operands[clash.other].name;
  const std::string_view article = clash.other == kDestination ? "another "
                                   : other == "source"         ? "the "
                                                               : "";
  reject("destination: {0} bytes from {1}{2}, it overlaps {1}{2}{3}; they may share no byte",
         clash.distance, article, other, doubt_of(clash.overlap));
}

}  // namespace

void check_address(const View& view, const void* address) {
  if (!view.has_memory()) return;
  if (address == nullptr) reject("{}: the pointer is null, but the tensor is not empty", view.name);
  if (alignment_of(number_of(address)) < view.dtype.alignment) {
    reject("{}: the address {} must be a multiple of {} for {}", view.name, address,
           view.dtype.alignment, view.dtype.name);
  }
}

Int common_alignment(OperandId id, const Addresses& addresses) {
  Int bits = 0;
  for (const void* address : addresses.all(id)) bits |= number_of(address);
  return alignment_of(bits);
}

void check_addresses(const Problem& problem, const Addresses& addresses) {
  if (problem.elements() == 0) return;
  check_lists(problem, addresses);
  for (OperandId id = 0; id < kOperandCount; ++id) {
    for (const void* address : addresses.all(id)) check_address(problem.operands[id], address);
  }
  if (problem.stages.in_place && !has_one_memory(addresses))
    reject("destination: in place, its pointer must be the source's");
  if (const std::optional<Clash> clash = find_clash(problem, addresses))
    reject_clash(problem, *clash);
}

bool shares_pool(const Problem& problem, const Addresses& addresses) {
  return problem.can_share_pool() && has_one_memory(addresses);
}

bool has_overlap(const Problem& problem, const Addresses& addresses) {
  return problem.elements() > 0 && find_clash(problem, addresses).has_value();
}

void check_same_span(const Problem& problem) {
  const Span& from = problem.source().span;
  const Span& to = problem.destination().span;
  if (problem.stages.in_place && (from.begin != to.begin || from.end != to.end))
    reject("in_place: here both views must span the same bytes, but they span {} and {}",
           from.bytes(), to.bytes());
}

void check_within_buffer(std::string_view field, const Span& span, std::uint64_t offset,
                         std::uint64_t buffer_bytes) {
  const bool fits = offset <= buffer_bytes && static_cast<std::uint64_t>(-span.begin) <= offset &&
                    static_cast<std::uint64_t>(span.end) <= buffer_bytes - offset;
  if (!fits) {
    reject(
        "{}: the view reaches from {} to {} bytes past offset {}, but must stay within the "
        "buffer's {} bytes",
        field, span.begin, span.end, offset, buffer_bytes);
  }
}

}  // namespace permuted
