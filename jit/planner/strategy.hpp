// A Strategy is one kind of kernel. Its folder under jit/strategies/ holds all that the host knows
// of it, and its template is kernels_templates/strategies/<name>.cuh. Other code only calls this
// interface, and never asks which strategy it has.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "jit/planner/plan.hpp"

namespace permuted {

inline constexpr Int kRegistersPerSm = 65536;
// What 64-bit indices add to the registers that a Strategy asks for.
inline constexpr Int kRegistersForWideIndices = 8;

class TileEstimate;
class CostSum;
class Constants;

class Strategy {
 public:
  struct Traits {
    std::string_view name;  // Users force it by this, and tuning records store it.
    bool can_prefetch = false;
    std::size_t tuned_plans = 3;  // How many of its best Plans Tune tries.

    // For a strategy with a cost that the model does not count. Unless it is forced, it is picked
    // only from this size on, and only if it is predicted to be faster by this factor.
    SizeClass least_size = SizeClass::kSmall;
    double lead = 1;
    std::string_view uncounted_cost = "a change of strategy";  // Completes "to pay for ...".
  };

  explicit Strategy(const Traits& traits) : traits_(traits) {}
  virtual ~Strategy() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] std::string_view name() const { return traits_.name; }

  // The rule that keeps this strategy from serving the Class, or nothing if it can serve it.
  [[nodiscard]] virtual std::optional<std::string> why_not(
      const ProblemClass& problem_class, const Architecture& architecture) const = 0;

  // Its candidates, for a Class that it can serve: at least one, all in the default order.
  virtual void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const = 0;

  // The block sizes worth trying for a listed Choice.
  [[nodiscard]] virtual PerAxis<Int> thread_counts(const ProblemClass&,
                                                   const Choice& choice) const {
    return {choice.threads};
  }

  // Whether a listed Choice, with its block size, may have Choice::holds_fetches.
  [[nodiscard]] virtual bool can_hold_fetches(const ProblemClass&, const Choice&) const {
    return false;
  }

  // How a block holds its tile.
  [[nodiscard]] virtual Tile lay_out(const ProblemClass& problem_class,
                                     const Choice& choice) const = 0;

  // A quick guess at the same, for ranking many Choices.
  [[nodiscard]] virtual Tile sketch(const ProblemClass& problem_class, const Choice& choice) const {
    return lay_out(problem_class, choice);
  }

  // The digits of the block index, fastest first. There is at least one.
  [[nodiscard]] virtual std::vector<Loop> loops(const ProblemClass& problem_class,
                                                const Choice& choice) const = 0;

  // The axes whose extents and strides the kernel reads at run time. Plan::first_dims says where
  // each group starts.
  [[nodiscard]] virtual std::vector<PerAxis<int>> dim_groups(const ProblemClass& problem_class,
                                                             const Choice& choice) const = 0;

  // The tensor maps that the kernel takes: none, or one for each side.
  [[nodiscard]] virtual std::vector<MapConfig> maps(const ProblemClass&, const Choice&) const {
    return {};
  }

  // The axes along which the elements of one stored vector may lie.
  [[nodiscard]] virtual PerAxis<int> axes_within_store(const Choice&) const { return {0}; }

  // The registers that a thread needs to compile with no spills, with 32-bit indices and elements
  // that are only moved. Measured with NVRTC 13.
  [[nodiscard]] virtual Int registers(const ProblemClass& problem_class,
                                      const Choice& choice) const = 0;

  // What it needs at the least, with any stages.
  [[nodiscard]] virtual Int least_registers(const ProblemClass&, const Choice&) const { return 0; }

  // Its cost terms.
  virtual void add_terms(const TileEstimate& estimate, CostSum& sum) const = 0;

  // The constants that its template lists, beside those that all templates have.
  virtual void add_constants(const Plan& plan, Constants& constants) const = 0;

  // A description that distinguishes a Choice from this strategy's other Choices.
  [[nodiscard]] virtual std::string describe_tile(const Choice& choice) const = 0;

  // Further lines for `permuted explain`.
  [[nodiscard]] virtual std::vector<std::string> explain(const Plan&) const { return {}; }

 private:
  Traits traits_;
};

// All that jit/strategies/registry.cpp lists. Where two are predicted to tie, the earlier wins.
std::span<const Strategy* const> all_strategies();

// Null if there is none of that name.
const Strategy* find_strategy(std::string_view name);

// For a user's text. Null for an empty one or "auto", which leave the choice to the planner.
const Strategy* parse_strategy(std::string_view text);

// "auto", and then each name, with commas.
std::string strategy_names();

}  // namespace permuted
