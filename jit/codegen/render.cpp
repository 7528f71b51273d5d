#include "jit/codegen/render.hpp"

#include <cstring>

#include "core/base/text.hpp"
#include "core/bind/built_in.hpp"
#include "core/bind/pool_copy.hpp"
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
  constants.flag("kIsExact", !plan.recipe.exact_geometries.empty());
  constants.remap("SourceRemap", problem_class.source_remap);
  constants.remap("DestinationRemap", problem_class.destination_remap);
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
  if (stages.has_nibbles) constants.flag("kHasNibbles", true);
  constants.flag("kInPlace", stages.in_place);
  constants.flag("kHasPages", stages.has_pages);
  // Their product counts a page's blocks, since no strategy with pages gives a block several tiles.
  if (stages.has_pages) constants.number("kGridSlots", plan.recipe.grid_slots);
  if (stages.list_capacity > 0) constants.flag("kHasList", true);
  if (stages.has_slots) constants.flag("kHasSlots", true);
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
  add_value("GeometryOf<Plan>", "geometry");
  if (stages.exist()) {
    add_value("permuted::StageValues", "values");
    add_value("TrackGeometries<Plan>", "tracks");
    std::ranges::for_each(kStageRows, add_operand);
    if (stages.has_further_values()) add_value("permuted::FurtherValues", "further");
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

// The initialiser of one Geometry. Takes its words off the front of `bytes`.
std::string take_geometry(const Recipe& recipe, std::string_view& bytes) {
  const auto take = [&](std::size_t count) {
    std::vector<std::string> words;
    for (; words.size() < count; bytes.remove_prefix(recipe.problem_class.index_bytes)) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data(), recipe.problem_class.index_bytes);
      words.push_back(fmt::format("{}U", word));
    }
    return fmt::to_string(fmt::join(words, ", "));
  };
  std::string text = fmt::format("{{{{{}}}, ", take(2));
  text += take(2) + ", {";
  for (std::size_t i = 0; i < recipe.slots.size(); ++i) {
    text += "\n      {" + take(3);
    text += ", {" + take(2) + "}},";
  }
  return text + "}}";
}

// An exact kernel takes the same arguments as any, but has constants in place of its geometries.
std::string exact_geometries_of(const Recipe& recipe) {
  std::string_view bytes = recipe.exact_geometries;
  std::string text =
      fmt::format("  constexpr GeometryOf<Plan> kGeometry = {};\n", take_geometry(recipe, bytes));
  if (bytes.empty()) return text;
  text += "  constexpr TrackGeometries<Plan> kTracks = {{";
  while (!bytes.empty()) text += take_geometry(recipe, bytes) + ", ";
  return text + "}};\n";
}

// Wraps the work on one tile in what gives a block its tile, or its many.
std::string for_each_tile(const Plan& plan, std::string_view work) {
  if (!plan.problem_class().stages.has_few_blocks)
    return fmt::format("  const U32 tile = get_group_id(0);\n  {{\n{}\n  }}", work);
  return fmt::format(
      "  for (U32 tile = get_group_id(0); tile < further.tiles; tile += get_num_groups(0)) {{\n"
      "{}\n{}  }}",
      work, plan.recipe.shared_bytes > 0 ? "    barrier();\n" : "");
}

std::string body_of(const Plan& plan) {
  const bool is_exact = !plan.recipe.exact_geometries.empty();
  const std::string start = is_exact ? exact_geometries_of(plan.recipe) : "";
  const std::string_view geometry = is_exact ? "kGeometry" : "geometry";
  const Stages& stages = plan.problem_class().stages;
  const std::string item = fmt::format(".items[tensor_of_tile<Plan>({}, values, tile)]", geometry);
  const std::string sides = names_of(kSideRows, stages.list_capacity > 0 ? item : "");
  const std::string run =
      fmt::format("run_{}(tensors{});", plan.strategy().name(),
                  plan.recipe.maps.empty() ? "" : ", " + names_of(kSideRows, "_map"));
  if (!stages.exist())
    return fmt::format("{}  const Tensors<Plan> tensors = {{{}, {}}};\n  {}", start, sides,
                       geometry, run);
  return start + for_each_tile(plan, fmt::format("    Tensors<Plan> tensors = {{{}, {},\n"
                                                 "        tile, &values, {}.pairs, {{{}}}{}}};\n"
                                                 "    if (turn_to_page(tensors, {})) {}",
                                                 sides, geometry, is_exact ? "kTracks" : "tracks",
                                                 names_of(kFactorRows),
                                                 stages.has_further_values() ? ", &further" : "",
                                                 names_of(kPageIndexRows), run));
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

constexpr std::string_view kBuiltInText = R"(
extern "C" __global__ __launch_bounds__(permuted::boxes::kThreads, permuted::boxes::kBlocksPerSm)
void {}(const Byte* __restrict__ source, Byte* __restrict__ destination,
    const __grid_constant__ permuted::boxes::Geometry geometry) {{
  BuiltIn<BuiltInConstants<{}, {}, {}, {}>>(source, destination, geometry).run();
}}
)";

constexpr std::string_view kPoolCopyText = R"(
extern "C" __global__ __launch_bounds__(permuted::pool_copy::kThreads, 2)
void {}(const __grid_constant__ permuted::pool_copy::Arguments arguments) {{
  PoolCopy<{}>(arguments).run();
}}
)";

}  // namespace

std::string render_built_in_source() {
  std::string source =
      "#include \"built_in/kernel.cuh\"\n#include \"built_in/pool_kernel.cuh\"\n\nusing namespace "
      "permuted::device;\n";
  for (const BuiltInKind& kind : kBuiltInKinds) {
    source +=
        fmt::format(kBuiltInText, kind.entry, kind.element_bytes, kind.destination_element_bytes,
                    constant_of(kind.from), constant_of(kind.to));
  }
  for (Int bytes = 1; bytes <= kChunkBytes; bytes *= 2)
    source += fmt::format(kPoolCopyText, pool_copy_entry(bytes), bytes);
  return source;
}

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
