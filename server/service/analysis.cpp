#include "server/service/analysis.hpp"

namespace permuted {

Analysis analyse(Problem problem, std::optional<Tier> tier, bool forces_strategy) {
  Analysis analysis{.problem = std::move(problem)};
  if (analysis.problem.elements() == 0) return analysis;
  analysis.canonical = canonicalize(analysis.problem);
  analysis.demand = tier ? demand_for(analysis.canonical, *tier, forces_strategy)
                         : Demand{classify(analysis.canonical, forces_strategy)};
  return analysis;
}

bool is_quick_to_analyse(const v1::Problem& problem) {
  constexpr std::size_t kShortBytes = 256;
  return problem.source_layout().empty() && problem.destination_layout().empty() &&
         problem.destination_strides().empty() && !problem.in_place() &&
         problem.ByteSizeLong() <= kShortBytes;
}

}  // namespace permuted
