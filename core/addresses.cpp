#include "core/addresses.hpp"

#include <optional>

#include "core/error.hpp"
#include "core/overlap.hpp"

namespace permuted {
namespace {

Int number_of(const void* pointer) {
  return static_cast<Int>(reinterpret_cast<std::uintptr_t>(pointer));
}
Int distance_between(const void* from, const void* to) {
  return static_cast<Int>(reinterpret_cast<std::uintptr_t>(to) -
                          reinterpret_cast<std::uintptr_t>(from));
}

template <class Pointer>
Int common_alignment(std::span<Pointer> pointers) {
  Int bits = 0;
  for (const void* pointer : pointers) bits |= number_of(pointer);
  return alignment_of(bits);
}

void check_address(std::string_view field, const void* pointer, Int alignment,
                   std::string_view type) {
  if (pointer == nullptr) reject("{}: the pointer is null, but the tensor is not empty", field);
  if (alignment_of(number_of(pointer)) < alignment)
    reject("{}: the address {} must be a multiple of {} for {}", field, pointer, alignment, type);
}

void check_lists(const Problem& problem, const Pointers& pointers) {
  const Int length = problem.stages.list_capacity > 0 ? problem.tensors : 0;
  if (std::ssize(pointers.sources) != length || std::ssize(pointers.destinations) != length) {
    reject("list_length: it is {}, but there are lists of {} sources and {} destinations", length,
           pointers.sources.size(), pointers.destinations.size());
  }
}

struct Tensor {
  const void* pointer;
  std::string_view name;
  Side side;
  Span span;
};

struct Clash {
  Overlap overlap;
  std::string_view name;  // Of what the destination meets.
  Int distance;
};

std::optional<Clash> clash_between(const Problem& problem, const Tensor& destination,
                                   const Tensor& other) {
  if (destination.side != Side::kDestination) return std::nullopt;
  const Int distance = distance_between(other.pointer, destination.pointer);
  if (distance >= other.span.end - destination.span.begin ||
      distance <= other.span.begin - destination.span.end)
    return std::nullopt;
  const Overlap overlap =
      other.side == Side::kOperand ? Overlap::kYes : overlap_between(problem, distance, other.side);
  return overlap == Overlap::kNo ? std::nullopt
                                 : std::optional(Clash{overlap, other.name, distance});
}

std::optional<Clash> find_clash(const Problem& problem, const Pointers& pointers) {
  boost::container::small_vector<Tensor, 6> tensors;
  for (const void* pointer : destinations_of(pointers))
    tensors.push_back(
        {pointer, "another destination", Side::kDestination, problem.destination.span});
  for (const void* pointer : sources_of(pointers)) {
    if (problem.source.span.bytes() == 0) break;
    // In place, a tensor is its own destination, and others must keep clear of both its views.
    tensors.push_back({pointer, "the source", Side::kSource, problem.source.span});
  }
  for (const auto& [name, member, bytes, alignment] : operands_of(problem)) {
    if (bytes > 0) tensors.push_back({pointers.*member, name, Side::kOperand, {0, bytes}});
  }
  const auto lowest = [](const Tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.pointer) + tensor.span.begin;
  };
  std::ranges::sort(tensors, {}, lowest);
  for (auto first = tensors.begin(); first != tensors.end(); ++first) {
    for (auto second = first + 1;
         second != tensors.end() && lowest(*second) < lowest(*first) + first->span.bytes();
         ++second) {
      const bool is_own = first->pointer == second->pointer && first->side != second->side &&
                          first->side != Side::kOperand && second->side != Side::kOperand;
      if (problem.stages.in_place && is_own) continue;
      if (auto clash = clash_between(problem, *first, *second)) return clash;
      if (auto clash = clash_between(problem, *second, *first)) return clash;
    }
  }
  return std::nullopt;
}

}  // namespace

std::array<OperandFacts, 4> operands_of(const Problem& problem) {
  const Stages& stages = problem.stages;
  const Int count = problem.values.pages.count;
  return {
      {{"scale", &Pointers::scale, problem.scale_bytes, bytes_of(stages.conversion.scale.format)},
       {"bias", &Pointers::bias, problem.bias_bytes, bytes_of(stages.conversion.bias.format)},
       {"source_pages", &Pointers::source_pages, count * stages.source_index_bytes,
        stages.source_index_bytes},
       {"destination_pages", &Pointers::destination_pages, count * stages.destination_index_bytes,
        stages.destination_index_bytes}}};
}

void check_addresses(const Problem& problem, const Pointers& pointers) {
  if (problem.elements() == 0) return;
  check_lists(problem, pointers);
  for (const void* source : sources_of(pointers)) {
    if (problem.source.span.bytes() > 0)
      check_address("source", source, problem.dtype.alignment, problem.dtype.name);
  }
  for (const void* destination : destinations_of(pointers))
    check_address("destination", destination, problem.destination_dtype.alignment,
                  problem.destination_dtype.name);
  for (const auto& [name, member, bytes, alignment] : operands_of(problem)) {
    if (bytes > 0) check_address(name, pointers.*member, alignment, "its type");
  }
  if (problem.stages.in_place &&
      !std::ranges::equal(sources_of(pointers), destinations_of(pointers)))
    reject("destination: in place, its pointer must be the source's");
  if (const std::optional<Clash> clash = find_clash(problem, pointers)) {
    reject("destination: {} bytes from {}, it overlaps {}{}; they may share no byte",
           clash->distance, clash->name, clash->name, doubt_of(clash->overlap));
  }
}

bool has_overlap(const Problem& problem, const Pointers& pointers) {
  return problem.elements() > 0 && find_clash(problem, pointers).has_value();
}

void take_alignment(Problem& problem, const Pointers& pointers) {
  problem.source.alignment =
      std::min(problem.source.alignment, common_alignment(sources_of(pointers)));
  problem.destination.alignment =
      std::min(problem.destination.alignment, common_alignment(destinations_of(pointers)));
}

bool is_as_aligned(const Problem& problem, const Pointers& pointers) {
  return common_alignment(sources_of(pointers)) >= problem.source.alignment &&
         common_alignment(destinations_of(pointers)) >= problem.destination.alignment;
}

void check_same_span(const Problem& problem) {
  const Span& from = problem.source.span;
  const Span& to = problem.destination.span;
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
