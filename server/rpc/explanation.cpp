#include "server/rpc/explanation.hpp"

#include <fmt/format.h>

#include "server/plan/candidates.hpp"

namespace permuted {
namespace {

std::string describe(const Canonical& problem) {
  std::vector<std::string> axes;
  for (const Axis& axis : problem.axes) {
    axes.push_back(
        fmt::format("{}:({},{})", axis.extent, axis.source_stride, axis.destination_stride));
  }
  return fmt::format(
      "{}-byte elements{}{}; axes from 0 as extent:(source,destination) byte strides: {}",
      problem.element_bytes,
      problem.destination_element_bytes == problem.element_bytes
          ? ""
          : fmt::format(" to {}-byte ones", problem.destination_element_bytes),
      problem.pages() == 1 ? "" : fmt::format(", in each of {} pages", problem.pages()),
      fmt::join(axes, " "));
}

std::vector<std::string> describe_tiled(const Plan& plan) {
  const TileRows& rows = plan.rows;
  const Padding& padding = plan.gather.padding;
  const auto alignment = [](bool realigns) {
    return realigns ? "realigned in shared memory" : "aligned";
  };
  return {
      fmt::format("reads {} rows of {} bytes, {}", rows.source_rows, rows.source_row_bytes,
                  alignment(rows.realigns_source)),
      fmt::format(
          "writes {} rows of {} bytes, {}{}", rows.destination_rows, rows.destination_row_bytes,
          alignment(rows.realigns_destination),
          plan.choice.boundary_bytes > 1 ? "; tiles overlap so that no sector is split" : ""),
      fmt::format("shared rows are {} bytes apart{}{}; {:.1f}-way bank conflicts", padding.pitch,
                  padding.rows_per_pad < rows.source_rows
                      ? fmt::format(", padded every {} rows", padding.rows_per_pad)
                      : "",
                  padding.bytes_per_pad > 0
                      ? fmt::format(", padded every {} bytes", padding.bytes_per_pad)
                      : "",
                  plan.gather.conflict_ways)};
}

std::string describe_image(std::string_view verb, const TileImage& image) {
  return fmt::format(
      "{} {} x ({}) boxes over the axes ({}), {}", verb, image.bytes / image.column_pitch,
      fmt::join(image.map.box, ", "), fmt::join(image.map.axes, ", "),
      image.map.swizzle == 0 ? "unswizzled"
                             : fmt::format("with the {}-byte swizzle", image.column_bytes));
}

std::string why_it_lost(Strategy strategy, const KernelProvider::Chosen& chosen,
                        const Target& target) {
  const ProblemClass& facts = chosen.plan.recipe.problem_class;
  if (const std::optional<std::string> rule = why_not(strategy, facts, target.architecture))
    return *rule;
  const std::vector<Plan> best = best_plans(facts, target.architecture, strategy, 1);
  if (best.empty()) return "none of its tiles fits shared memory";
  const std::string_view because = chosen.is_tuned   ? "tuning chose another"
                                   : target.strategy ? "another was forced"
                                   : best[0].cost < chosen.plan.cost
                                       ? "that is too little to pay for its tensor maps"
                                       : "another is faster";
  return fmt::format("predicted {:.3f} of copy speed; {}", 1 / best[0].cost, because);
}

}  // namespace

void write_explanation(const Canonical& problem, const KernelProvider::Chosen& chosen,
                       const Target& target, v1::ExplainResponse& response) {
  const Plan& plan = chosen.plan;
  response.set_strategy(std::string(to_string(plan.choice.strategy)));
  response.set_canonical(describe(problem));
  response.set_problem_class(to_string(plan.recipe.problem_class));
  response.set_predicted_share(1 / plan.cost);
  response.set_tuned(chosen.is_tuned);
  response.add_plan(to_string(plan.choice));
  response.add_plan(
      fmt::format("{} blocks of {} threads; each moves up to {} bytes, with {} of shared memory",
                  bind_problem(plan.recipe, problem).blocks, plan.recipe.threads,
                  plan.rows.tile_bytes * plan.recipe.tiles_per_block, plan.recipe.shared_bytes));
  if (plan.choice.strategy == Strategy::kTiled) {
    for (const std::string& line : describe_tiled(plan)) response.add_plan(line);
  }
  if (plan.choice.strategy == Strategy::kTma) {
    response.add_plan(describe_image("loads", plan.tma.source));
    response.add_plan(describe_image("stores", plan.tma.destination));
  }
  for (const Strategy strategy : kStrategies) {
    if (strategy == plan.choice.strategy) continue;
    v1::ExplainResponse::Alternative& alternative = *response.add_alternatives();
    alternative.set_strategy(std::string(to_string(strategy)));
    alternative.set_reason(why_it_lost(strategy, chosen, target));
  }
}

}  // namespace permuted
