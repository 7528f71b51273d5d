#include "core/bind/addresses.hpp"

#include <optional>

#include "core/base/error.hpp"
#include "core/bind/clashes.hpp"

namespace permuted {
namespace {

Int number_of(const void* pointer) {
  return static_cast<Int>(reinterpret_cast<std::uintptr_t>(pointer));
}

Int common_alignment(const OperandRow& row, const Pointers& pointers) {
  Int bits = 0;
  for (const void* pointer : row.addresses_in(pointers)) bits |= number_of(pointer);
  return alignment_of(bits);
}

void check_address(const OperandRow& row, const void* pointer, const DType& dtype) {
  if (pointer == nullptr) reject("{}: the pointer is null, but the tensor is not empty", row.name);
  if (alignment_of(number_of(pointer)) < dtype.alignment) {
    reject("{}: the address {} must be a multiple of {} for {}", row.name, pointer, dtype.alignment,
           dtype.name);
  }
}

void check_lists(const Problem& problem, const Pointers& pointers) {
  const Int length = problem.stages.list_capacity > 0 ? problem.tensors : 0;
  if (std::ssize(pointers.sources) != length || std::ssize(pointers.destinations) != length) {
    reject("list_length: it is {}, but there are lists of {} sources and {} destinations", length,
           pointers.sources.size(), pointers.destinations.size());
  }
}

bool has_one_memory(const Pointers& pointers) {
  return std::ranges::equal(kOperands[kSource].addresses_in(pointers),
                            kOperands[kDestination].addresses_in(pointers));
}

[[noreturn]] void reject_clash(const Clash& clash) {
  const std::string_view article = clash.other == clash.written       ? "another "
                                   : clash.other->role == Role::kSide ? "the "
                                                                      : "";
  reject("{0}: {1} bytes from {2}{3}, it overlaps {2}{3}{4}; they may share no byte",
         clash.written->name, clash.distance, article, clash.other->name, doubt_of(clash.overlap));
}

}  // namespace

void check_addresses(const Problem& problem, const Pointers& pointers) {
  if (problem.elements() == 0) return;
  check_lists(problem, pointers);
  for (const OperandRow& row : kOperands) {
    const View& view = problem.operands[row.id];
    if (!view.has_memory()) continue;
    for (const void* pointer : row.addresses_in(pointers)) check_address(row, pointer, view.dtype);
  }
  if (problem.stages.in_place && !has_one_memory(pointers))
    reject("destination: in place, its pointer must be the source's");
  if (const std::optional<Clash> clash = find_clash(problem, pointers)) reject_clash(*clash);
}

bool shares_pool(const Problem& problem, const Pointers& pointers) {
  return problem.can_share_pool() && has_one_memory(pointers);
}

bool has_overlap(const Problem& problem, const Pointers& pointers) {
  return problem.elements() > 0 && find_clash(problem, pointers).has_value();
}

void take_alignment(Problem& problem, const Pointers& pointers) {
  for (const OperandRow& row : kSideRows) {
    Int& alignment = problem.operands[row.id].alignment;
    alignment = std::min(alignment, common_alignment(row, pointers));
  }
}

bool is_as_aligned(const Problem& problem, const Pointers& pointers) {
  return std::ranges::all_of(kSideRows, [&](const OperandRow& row) {
    return common_alignment(row, pointers) >= problem.operands[row.id].alignment;
  });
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
