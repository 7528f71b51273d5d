#include "jit/codegen/render.hpp"

#include "core/base/text.hpp"
#include "jit/codegen/constants.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

void add_common(Constants& constants, const Plan& plan) {
  const ProblemClass& problem_class = plan.problem_class();
  constants.alias("Index", problem_class.index_bytes == 4 ? "U32" : "U64");
  constants.number("kElementBytes", problem_class.element_bytes);
  constants.number("kDestinationElementBytes", problem_class.destination_element_bytes);
  constants.number("kThreads", plan.recipe.threads);
  constants.number("kBlocksPerSm", plan.blocks_per_sm);
  constants.number("kSlots", std::ssize(plan.recipe.slots));
  constants.remap("SourceRemap", problem_class.source_remap);
  constants.remap("DestinationRemap", problem_class.destination_remap);
}

std::string constant_of(numbers::Format format) {
  constexpr std::array kNames{"None", "Float64", "Float32", "Float16", "Bfloat16",
                              "E4M3", "E5M2",    "Uint8",   "Int8",    "Int32"};
  return fmt::format("Format::k{}", kNames.at(format));
}

void add_conversion(Constants& constants, const Stages& stages) {
  const Conversion& cast = stages.conversion;
  constants.alias("Cast",
                  fmt::format("Formats<{}, {}, {}>", stages.works_in_double() ? "double" : "float",
                              constant_of(cast.from), constant_of(cast.to)));
  for (const ConversionSwitch& each : kConversionSwitches)
    constants.flag("k" + camel_case(each.name), cast.*each.member);
}

void add_stages(Constants& constants, const Plan& plan) {
  const Stages& stages = plan.problem_class().stages;
  if (stages.conversion.exists()) add_conversion(constants, stages);
  for (const OperandRow& row : kStageRows) {
    const OperandClass& operand = stages.operands[row.id];
    if (!operand.exists) continue;
    const std::string name = camel_case(row.name);
    constants.alias(
        name, row.role == Role::kFactor
                  ? fmt::format("Factor<permuted::k{}, {}>", name, constant_of(operand.format))
                  : fmt::format("PageIndices<{}>", operand.index_bytes));
  }
  constants.number("kTrackPairs", std::ssize(stages.track_pairs()));
  constants.number("kFirstGuardPair", stages.has_factor_tensors() ? kFactors / 2 : 0);
  constants.number("kGuards", stages.guards);
  constants.number("kPairsWithinStore", pairs_within_store(plan.problem_class(), plan.choice));
  constants.flag("kCrops", stages.crops);
  constants.flag("kInPlace", stages.in_place);
  constants.flag("kHasPages", stages.has_pages);
}

// In the order that core/bind/recipe.hpp gives.
std::vector<std::string> parameters_of(const Recipe& recipe) {
  const Stages& stages = recipe.problem_class.stages;
  std::vector<std::string> parameters;
  const auto add_value = [&](std::string_view type, std::string_view name) {
    parameters.push_back(fmt::format("const __grid_constant__ {} {}", type, name));
  };
  const auto add_operand = [&](const OperandRow& row) {
    const std::string_view pointer = row.is_written() ? "Byte*" : "const Byte*";
    const bool is_side = row.role == Role::kSide;
    if (is_side && stages.list_capacity > 0)
      return add_value(fmt::format("PointerList<{}, {}>", pointer, stages.list_capacity), row.name);
    parameters.push_back(fmt::format("{}{} {}", pointer,
                                     is_side && stages.in_place ? "" : " __restrict__", row.name));
  };

  std::ranges::for_each(kSideRows, add_operand);
  add_value("Geometry<Plan::Index, Plan::kSlots>", "geometry");
  if (stages.exist()) {
    add_value("permuted::StageValues", "values");
    add_value("TrackGeometries<Plan>", "tracks");
    std::ranges::for_each(kStageRows, add_operand);
  }
  for (const OperandRow& row : kSideRows.first(recipe.maps.size()))
    add_value("tma::TensorMap", fmt::format("{}_map", row.name));
  return parameters;
}

std::string names_of(std::span<const OperandRow> rows, std::string_view suffix = "") {
  std::string text;
  for (const OperandRow& row : rows)
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ", row.name, suffix);
  return text;
}

std::string body_of(const Plan& plan) {
  const Stages& stages = plan.problem_class().stages;
  const std::string sides =
      names_of(kSideRows, stages.list_capacity > 0 ? ".items[tensor_of_block(values)]" : "");
  const std::string run =
      fmt::format("run_{}(tensors{});", plan.strategy().name(),
                  plan.recipe.maps.empty() ? "" : ", " + names_of(kSideRows, "_map"));
  if (!stages.exist())
    return fmt::format("  const Tensors<Plan> tensors = {{{}, geometry}};\n  {}", sides, run);
  return fmt::format(
      "  Tensors<Plan> tensors = {{{}, geometry,\n"
      "      static_cast<U32>(get_group_id(0)), &values, tracks.pairs, {{{}}}}};\n"
      "  if (turn_to_page(tensors, {})) {}",
      sides, names_of(kFactorRows), names_of(kPageIndexRows), run);
}

constexpr std::string_view kKernelText = R"(#include "strategies/{strategy}.cuh"

using namespace permuted::device;

struct Plan : {contract}Constants {{
{constants}}};

extern "C" __global__ __launch_bounds__(Plan::kThreads, Plan::kBlocksPerSm) void {entry}(
    {parameters}) {{
{body}
}}
)";

}  // namespace

std::string render_source(const Plan& plan) {
  Constants constants;
  add_common(constants, plan);
  plan.strategy().add_constants(plan, constants);
  if (plan.problem_class().stages.exist()) add_stages(constants, plan);
  const std::vector<std::string> parameters = parameters_of(plan.recipe);
  return fmt::format(kKernelText, fmt::arg("strategy", plan.strategy().name()),
                     fmt::arg("contract", camel_case(plan.strategy().name())),
                     fmt::arg("constants", constants.text()), fmt::arg("entry", plan.recipe.entry),
                     fmt::arg("parameters", fmt::join(parameters, ",\n    ")),
                     fmt::arg("body", body_of(plan)));
}

}  // namespace permuted
