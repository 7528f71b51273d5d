#include "server/service/analysis.hpp"

namespace permuted {

bool is_quick_to_analyse(const v1::Problem& problem) {
  constexpr std::size_t kShortBytes = 256;
  return problem.source_layout().empty() && problem.destination_layout().empty() &&
         problem.destination_strides().empty() && !problem.in_place() &&
         problem.ByteSizeLong() <= kShortBytes;
}

}  // namespace permuted
