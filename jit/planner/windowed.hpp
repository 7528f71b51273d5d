// The code shared by strategies whose tile is some whole axes and a window on each side.
#pragma once

#include "jit/planner/strategy.hpp"

namespace permuted {

// Each further axis of a window costs a division for every chunk.
constexpr std::size_t kMaxWindowAxes = 4;

class WindowedStrategy : public Strategy {
 public:
  using Strategy::Strategy;

  // By default, a tile uses no shared memory.
  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override;
  [[nodiscard]] std::vector<Loop> loops(const ProblemClass& problem_class,
                                        const Choice& choice) const override;

  // The two windows' axes. A strategy that needs more groups adds them after these.
  enum WindowDims { kSourceWindowDims, kDestinationWindowDims, kFurtherDims };
  [[nodiscard]] std::vector<PerAxis<int>> dim_groups(const ProblemClass& problem_class,
                                                     const Choice& choice) const override;

  // Adds the members of WindowConstants in kernels_templates/common/constants.cuh.
  void add_constants(const Plan& plan, Constants& constants) const override;
  [[nodiscard]] std::string describe_tile(const Choice& choice) const override;
};

// The block size that gives each thread about `per_thread` of the chunks.
Int threads_for(Int chunks, Int per_thread);

// A window that is still taking axes from one side's chain.
struct Growth {
  Window& window;
  const PerAxis<int>& chain;
  std::size_t next;
};

// Adds axes to each window until little of the window lies outside the tensor. Where both windows
// want the same axis, the emptier one gets it. Neither takes any of the `whole` axes.
void grow_windows(const ProblemClass& problem_class, const PerAxis<int>& whole, Growth a, Growth b);

}  // namespace permuted
