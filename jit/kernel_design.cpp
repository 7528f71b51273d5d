#include "jit/kernel_design.hpp"

#include <fmt/format.h>

#include "core/classify/coarse_class.hpp"
#include "jit/codegen/render.hpp"
#include "jit/codegen/render_quantize.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/planner/cost.hpp"

namespace permuted {

namespace {

std::optional<Plan> tuned_plan(const Winner& record, const Target& target) {
  const auto& [problem_class, winner] = record;
  const bool is_wanted = target.strategy == nullptr || target.strategy == winner.strategy;
  if (!is_wanted || !is_listed(problem_class, target.architecture, winner)) return std::nullopt;
  Plan plan = elaborate(problem_class, target.architecture, winner);
  plan.cost = CostModel(problem_class, target.architecture).cost(plan);
  return plan.blocks_per_sm > 0 ? std::optional(std::move(plan)) : std::nullopt;
}

KernelDesign design_of(KernelConfig config, std::string_view strategy, bool is_tuned,
                       internal::Compilation compilation, const std::string& nvrtc_identity) {
  compilation.set_label(fmt::format("permuted_{}", strategy));
  const Key key = kernel_key(compilation, nvrtc_identity);
  return {std::move(config), strategy, is_tuned, std::move(compilation), nvrtc_identity, key};
}

}  // namespace

std::string KernelSpec::text() const {
  if (variant) return to_string(*variant);
  return fmt::format("{} {} {} {}", to_string(fine), coarse ? to_string(*coarse) : "", takes_tuning,
                     fmt::join(exact ? fingerprint_of(*exact) : Fingerprint(), ","));
}

std::string Target::text() const {
  const Card& card = architecture.card;
  return fmt::format("{} {} {} {} {} {} {}", architecture.name, card.sm_count, card.clock_khz,
                     card.memory_megabytes_per_second, card.shared_bytes_per_sm,
                     strategy == nullptr ? "auto" : strategy->name(), gpu_model);
}

Target Target::for_any_card() const {
  Target any = *this;
  any.architecture.card = parse_architecture(architecture.name).card;
  return any;
}

KernelSpec spec_for(const Form& form, Tier tier, bool forces_strategy) {
  if (const auto* quantizing = std::get_if<QuantizeForm>(&form))
    return {.takes_tuning = false, .variant = quantizing->variant};
  const auto& problem = std::get<Canonical>(form);
  KernelSpec spec{classify(problem, forces_strategy)};
  if (tier == Tier::kExact) {
    spec.exact = problem;
  } else {
    spec.coarse = coarse_class(problem, spec.fine, forces_strategy);
  }
  return spec;
}

// An exact kernel is planned for the card, but one that was warmed for its architecture will do.
std::vector<Target> serving_targets(const KernelSpec& spec, const Target& target) {
  const Target general = target.for_any_card();
  if (!spec.exact || target.architecture.card == general.architecture.card) return {general};
  return {target, general};
}

ProblemClass KernelSpec::planned_class() const {
  return exact ? exact_class(*exact, fine) : coarse.value_or(fine);
}

Plan with_geometry(Plan plan, const Canonical& problem) {
  const GeometryWords words = geometry_of(plan.config, problem, problem.stages.offsets());
  plan.config.exact_geometry.assign(words.begin(), words.end());
  return plan;
}

ChosenPlan choose_tuned_plan(const KernelSpec& spec, const Target& target,
                             const std::optional<Winner>& winner) {
  std::optional<Plan> tuned = winner ? tuned_plan(*winner, target) : std::nullopt;
  const bool is_tuned = tuned.has_value();
  Plan plan = is_tuned ? *std::move(tuned)
                       : choose_plan(spec.planned_class(), target.architecture, target.strategy);
  return {spec.exact ? with_geometry(std::move(plan), *spec.exact) : std::move(plan), is_tuned};
}

std::vector<TuningLookup> tuning_lookups(const KernelSpec& spec, const Target& target) {
  std::vector<TuningLookup> lookups;
  if (target.gpu_model.empty() || !spec.takes_tuning) return lookups;
  const auto add = [&](const ProblemClass& problem_class) {
    for (const Strategy* forced : {target.strategy, static_cast<const Strategy*>(nullptr)}) {
      lookups.push_back({tuning_key(problem_class, target.gpu_model, forced), problem_class,
                         spec.exact.has_value()});
      if (forced == nullptr) break;
    }
  };
  if (spec.exact) add(spec.planned_class());
  add(spec.fine);
  return lookups;
}

std::optional<Winner> TuningLookup::winner_in(const internal::TuningRecord& record) const {
  const std::optional<Choice> choice = choice_in(record);
  if (!choice || (is_for_exact_tier && record.is_for_class_tier())) return std::nullopt;
  return Winner{problem_class, *choice};
}

KernelDesign design_kernel(const ChosenPlan& chosen, const Architecture& architecture,
                           const std::string& nvrtc_identity) {
  const Plan& plan = chosen.plan;
  return design_of(plan.config, plan.strategy().name(), chosen.is_tuned,
                   generated_compilation(render_source(plan), architecture.name), nvrtc_identity);
}

KernelDesign design_kernel(const KernelSpec& spec, const Target& target,
                           const std::optional<Winner>& winner, const std::string& nvrtc_identity) {
  if (!spec.variant)
    return design_kernel(choose_tuned_plan(spec, target, winner), target.architecture,
                         nvrtc_identity);
  return design_of(config_of(*spec.variant),
                   spec.variant->direction == Direction::kQuantize ? "quantize" : "dequantize",
                   false,
                   generated_compilation(render_source(*spec.variant), target.architecture.name),
                   nvrtc_identity);
}

}  // namespace permuted
