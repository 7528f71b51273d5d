// From a Class to all that its compile and its launches need. Nothing here touches a GPU, a socket
// or the disk, and all is safe from any thread.
#pragma once

#include "core/classify/tier.hpp"
#include "core/work/work.hpp"
#include "jit/cache/tuning_record.hpp"
#include "jit/planner/planner.hpp"

namespace permuted {

// What a kernel is wanted for, beside its Class.
struct Target {
  Architecture architecture;
  std::string gpu_model{};             // Selects stored tuning. May be empty.
  const Strategy* strategy = nullptr;  // If one is forced.

  // The same without the card's own figures. Class kernels are planned for this, so that they
  // serve all cards of the architecture.
  [[nodiscard]] Target for_any_card() const;
  [[nodiscard]] std::string text() const;
};

// Which kernel is wanted for a problem.
struct KernelSpec {
  ProblemClass fine;  // Tuning is stored for this.
  std::optional<ProblemClass>
      coarse{};                      // For the class tier: what to plan for, unless it is tuned.
  std::optional<Canonical> exact{};  // For the exact tier: the problem to compile in.
  bool takes_tuning = true;
  std::optional<Variant> variant{};  // For a kernel that quantises, in place of all the above.

  // What the planner is given, unless Tune has chosen.
  [[nodiscard]] ProblemClass planned_class() const;
  // Equal for two specs only if they get the same kernel.
  [[nodiscard]] std::string text() const;
};

// For the class or the exact tier.
KernelSpec spec_for(const Form& form, Tier tier, bool forces_strategy);

// The targets whose kernels may serve, best first. One that is cached is taken. If none is, the
// first is compiled. The daemon and Jit both follow this.
std::vector<Target> serving_targets(const KernelSpec& spec, const Target& target);

// What Tune found for a Class.
struct Winner {
  ProblemClass problem_class;
  Choice choice;
};

// A place where a tuning record for a KernelSpec may be.
struct TuningLookup {
  Key key;
  ProblemClass problem_class;
  bool is_for_exact_tier = false;

  [[nodiscard]] std::optional<Winner> winner_in(const internal::TuningRecord& record) const;
};

// The first that has a winner counts: the exact problem's before its Class's, and a forced
// strategy's before the general one.
std::vector<TuningLookup> tuning_lookups(const KernelSpec& spec, const Target& target);

// Makes an exact kernel of a Plan, by compiling the problem's extents and strides in.
Plan with_geometry(Plan plan, const Canonical& problem);

struct ChosenPlan {
  Plan plan;
  bool is_tuned = false;
};

// Tune's winner, if there is one and this version's planner lists it as a candidate. Otherwise the
// planner's pick.
ChosenPlan choose_tuned_plan(const KernelSpec& spec, const Target& target,
                             const std::optional<Winner>& winner);

// What is kept of a Plan, so that a repeated request neither plans nor hashes.
struct KernelDesign {
  KernelConfig config;
  std::string_view strategy;
  bool is_tuned;
  internal::Compilation compilation;
  std::string nvrtc_identity;
  Key key;  // Of the cubin that this NVRTC makes of it.
};

KernelDesign design_kernel(const ChosenPlan& chosen, const Architecture& architecture,
                           const std::string& nvrtc_identity);

// `winner` is that of the first of tuning_lookups() that has one.
KernelDesign design_kernel(const KernelSpec& spec, const Target& target,
                           const std::optional<Winner>& winner, const std::string& nvrtc_identity);

}  // namespace permuted
