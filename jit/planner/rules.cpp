#include "jit/planner/rules.hpp"

namespace permuted {

std::optional<std::string> why_no_runs(const ProblemClass& problem_class) {
  if (problem_class.size == SizeClass::kSmall)
    return "the tensor is too small for a special kernel to gain anything";
  if (problem_class.destination_chain == 0) return "no axis of the destination is contiguous";
  if (problem_class.source_chain.empty())
    return "no axis of the source is contiguous, or nearly so";
  return std::nullopt;
}

std::optional<std::string> why_no_chunks(const ProblemClass& problem_class) {
  if (auto rule = why_no_runs(problem_class)) return rule;
  if (problem_class.stages.has_nibbles) return "it moves only whole bytes";
  if (!keeps_chunks(problem_class.source_remap, problem_class.source_alignment) ||
      !keeps_chunks(problem_class.destination_remap, problem_class.destination_alignment)) {
    return "a layout splits aligned chunks of 16 bytes";
  }
  return std::nullopt;
}

}  // namespace permuted
