#include "jit/planner/inputs.hpp"

#include <fmt/format.h>

namespace permuted {
namespace {

// The count of the first axes along which it does not vary.
std::size_t constant_axes(const ProblemClass& problem_class, int number) {
  const auto varies = [&](const AxisClass& axis) { return axis.varying[number]; };
  return std::ranges::find_if(problem_class.axes, varies) - problem_class.axes.begin();
}

bool is_dense(const ProblemClass& problem_class, int number) {
  return std::ranges::all_of(problem_class.axes,
                             [&](const AxisClass& axis) { return axis.varying[number]; });
}

}  // namespace

InputReads plan_reads(const ProblemClass& problem_class, std::size_t axes, Int elements,
                      Int start_multiple) {
  // The most neighbours that always lie within one index of the axes after the first `count`.
  const auto unbroken = [&](std::size_t count) {
    if (problem_class.stages.masks > 0) return Int{1};
    const Int multiple = extent_multiple(problem_class, first_axes(std::min(count, axes)));
    return power_of_two_in(count == problem_class.axes.size() && axes > count ? 0 : multiple,
                           std::min(elements, start_multiple));
  };
  InputReads reads;
  for (int number = 0; number < std::ssize(problem_class.inputs); ++number) {
    const InputClass& input = problem_class.inputs[number];
    if (input.element_bytes == 0) continue;
    InputRead& read = reads.emplace_back(InputRead{.number = number,
                                                   .way = Way::kGathered,
                                                   .element_bytes = input.element_bytes,
                                                   .is_dense = is_dense(problem_class, number)});
    const std::size_t constant = constant_axes(problem_class, number);
    if (constant >= std::min(axes, problem_class.axes.size()) ||
        (constant > 0 && unbroken(constant) == elements)) {
      read.way = Way::kUniform;
    } else if (const std::size_t contiguous = leading_axes(input.chain); contiguous > 0) {
      read.way = Way::kVector;
      read.elements_per_load =
          std::clamp<Int>(input.alignment / input.element_bytes, 1, unbroken(contiguous));
    }
  }
  return reads;
}

std::size_t leading_axes(const PerAxis<int>& chain) {
  std::size_t count = 0;
  while (count < chain.size() && std::cmp_equal(chain[count], count)) ++count;
  return count;
}

Int further_bytes(const ProblemClass& problem_class) {
  Int bytes = problem_class.stages.expression.reads(kDestination)
                  ? problem_class.destination_element_bytes
                  : 0;
  for (int number = 0; number < std::ssize(problem_class.inputs); ++number)
    bytes += is_dense(problem_class, number) ? problem_class.inputs[number].element_bytes : 0;
  return bytes;
}

std::string_view name_of(Way way) {
  constexpr std::array<std::string_view, 4> kNames{"uniform", "vector", "staged", "gathered"};
  return kNames.at(static_cast<std::size_t>(way));
}

std::string to_string(const InputRead& read) {
  return fmt::format("further input {} is read as {}, {} bytes a load", read.number + 1,
                     name_of(read.way), read.elements_per_load * read.element_bytes);
}

}  // namespace permuted
