// From a Class to all that its compile and its launches need. Nothing here touches a GPU, a socket
// or the disk, and all is safe from any thread.
#pragma once

#include "core/classify/tier.hpp"
#include "jit/cache/key.hpp"
#include "jit/planner/planner.hpp"

namespace permuted {

// What a kernel is wanted for, beside its Class.
struct Target {
  Architecture architecture;
  std::string gpu_model{};             // Selects stored tuning. May be empty.
  const Strategy* strategy = nullptr;  // If one is forced.
};

// Which kernel is wanted for a problem.
struct Demand {
  ProblemClass fine;  // Tuning is stored for this.
  std::optional<ProblemClass>
      coarse{};                      // For the class tier: what to plan for, unless it is tuned.
  std::optional<Canonical> exact{};  // For the exact tier: the problem to compile in.
  bool takes_tuning = true;

  // Equal for two Demands only if they get the same kernel.
  [[nodiscard]] std::string text() const;
};

// For the class or the exact tier.
Demand demand_for(const Canonical& problem, Tier tier, bool forces_strategy);

struct ChosenPlan {
  Plan plan;
  bool is_tuned = false;
};

// Tune's winner, if there is one and this version's planner lists it as a candidate. Otherwise the
// planner's pick.
ChosenPlan choose_tuned_plan(const Demand& demand, const Target& target,
                             const std::optional<Choice>& winner);

// What is kept of a Plan, so that a repeated request neither plans nor hashes.
struct KernelDesign {
  Recipe recipe;
  const Strategy* strategy;
  bool is_tuned;
  internal::Compilation compilation;
  std::string nvrtc_identity;
  Key key;  // Of the cubin that this NVRTC makes of it.
};

KernelDesign design_kernel(const ChosenPlan& chosen, const Architecture& architecture,
                           const std::string& nvrtc_identity);

}  // namespace permuted
