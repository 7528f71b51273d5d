#include "jit/codegen/render.hpp"

#include "core/base/text.hpp"
#include "core/launch/built_in.hpp"
#include "core/launch/pool_copy.hpp"
#include "core/launch/skipped_pages.hpp"
#include "jit/codegen/constants.hpp"
#include "jit/codegen/render_expression.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {
namespace {

void add_common(Constants& constants, const Plan& plan) {
  const ProblemClass& problem_class = plan.problem_class();
  constants.alias("Index", problem_class.index_bytes == 4 ? "U32" : "U64");
  constants.number("kElementBytes", problem_class.element_bytes);
  constants.number("kDestinationElementBytes", problem_class.destination_element_bytes);
  constants.number("kThreads", plan.config.threads);
  constants.number("kBlocksPerSm", plan.blocks_per_sm);
  constants.number("kDims", std::ssize(plan.config.dims));
  constants.flag("kIsExact", plan.config.is_exact());
  constants.remap("SourceRemap", problem_class.source_remap);
  constants.remap("DestinationRemap", problem_class.destination_remap);
}

void add_inputs(Constants& constants, const Plan& plan) {
  const Stages& stages = plan.problem_class().stages;
  std::vector<std::string> inputs;
  for (const InputRead& read : plan.tile.inputs) {
    inputs.push_back(fmt::format("Input<{}, Way::k{}, {}, {}, {}, {}>", read.number,
                                 camel_case(name_of(read.way)), read.element_bytes,
                                 read.elements_per_load, read.is_early, read.shared_offset));
  }
  constants.type("Inputs", "InputList", inputs);
  constants.number("kInputs", stages.expression.further_inputs());
  constants.number("kMasks", stages.masks);

  const OffsetSet varying = offsets_within_store(plan.problem_class(), plan.choice);
  const PerAxis<int> offsets = stages.offsets();
  Int bits = 0;
  for (std::size_t i = kSides; i < offsets.size(); ++i)
    bits |= varying[offsets[i] - kSides] ? 1 << i : 0;
  constants.number("kOffsetsWithinStore", bits);
}

void add_stages(Constants& constants, const Plan& plan) {
  const Stages& stages = plan.problem_class().stages;
  if (!stages.expression.empty()) constants.alias("Expression", "Tape");
  add_inputs(constants, plan);
  for (const OperandRow& row : kPageIndexRows)
    constants.type(camel_case(row.name), "PageIndices", std::array{stages.index_bytes[row.side]});
  constants.flag("kCrops", stages.crops);
  if (stages.has_nibbles) constants.flag("kHasNibbles", true);
  constants.flag("kInPlace", stages.in_place);
  constants.flag("kHasPages", stages.has_pages);
  // Their product counts a page's blocks, since no strategy with pages gives a block several tiles.
  if (stages.has_pages) constants.number("kGridDims", plan.config.grid_dims);
  if (stages.list_capacity > 0) constants.flag("kHasList", true);
  if (stages.has_slots) constants.flag("kHasSlots", true);
}

bool is_parameter(OperandId id, const Stages& stages) {
  return id < kStridedOperands ? stages.expression.reads(id)
                               : stages.index_bytes[id - kStridedOperands] > 0;
}

// In the order that core/launch/kernel_config.hpp gives.
std::vector<std::string> parameters_of(const KernelConfig& config) {
  const Stages& stages = config.problem_class.stages;
  std::vector<std::string> parameters;
  const auto add_value = [&](std::string_view type, std::string_view name) {
    parameters.push_back(fmt::format("const __grid_constant__ {} {}", type, name));
  };
  const auto add_operand = [&](OperandId id) {
    const std::string_view pointer = id == kDestination ? "Byte*" : "const Byte*";
    if (id < kSides && stages.list_capacity > 0)
      return add_value(fmt::format("PointerList<{}, {}>", pointer, stages.list_capacity),
                       parameter_name(id));
    parameters.push_back(fmt::format("{}{} {}", pointer,
                                     id < kSides && stages.in_place ? "" : " __restrict__",
                                     parameter_name(id)));
  };

  for (const OperandRow& row : kSideRows) add_operand(row.id);
  add_value("GeometryOf<Plan>", "geometry");
  if (stages.exist()) add_value("permuted::StageValues", "values");
  for (OperandId id = kSides; id < kOperandCount; ++id) {
    if (is_parameter(id, stages)) add_operand(id);
  }
  for (const OperandRow& row : kSideRows.first(config.maps.size()))
    add_value("tma::TensorMap", fmt::format("{}_map", row.name));
  return parameters;
}

std::string names_of_sides(std::string_view suffix) {
  return fmt::format("source{0}, destination{0}", suffix);
}

std::string pointers_among(OperandId first, int count, const Stages& stages) {
  std::vector<std::string> names;
  for (OperandId id = first; id < first + count; ++id)
    names.push_back(is_parameter(id, stages) ? parameter_name(id) : "nullptr");
  return fmt::to_string(fmt::join(names, ", "));
}

// An exact kernel takes the same arguments as any, but has constants in place of its geometry.
std::string exact_geometry_of(const KernelConfig& config) {
  std::span<const std::uint64_t> words = config.exact_geometry;
  const auto take = [&](std::size_t count) {
    return fmt::format("{}U",
                       fmt::join(std::exchange(words, words.subspan(count)).first(count), "U, "));
  };
  const std::size_t offsets = config.problem_class.stages.offsets().size();
  const std::string origins = take(offsets);
  const std::string source_span = take(2);
  std::string dims;
  while (!words.empty()) {
    const std::string extent = take(3);
    dims += fmt::format("\n      {{{}, {{{{{}}}}}}},", extent, take(offsets));
  }
  return fmt::format("  constexpr GeometryOf<Plan> kGeometry = {{{{{{{}}}}}, {}, {{{}}}}};\n",
                     origins, source_span, dims);
}

// Wraps the work on one tile in what gives a block its tile, or its many.
std::string for_each_tile(const Plan& plan, std::string_view work) {
  if (!plan.problem_class().stages.has_few_blocks)
    return fmt::format("  const U32 tile = get_group_id(0);\n  {{\n{}\n  }}", work);
  return fmt::format(
      "  for (U32 tile = get_group_id(0); tile < values.tiles; tile += get_num_groups(0)) {{\n"
      "{}\n{}  }}",
      work, plan.config.shared_bytes > 0 ? "    barrier();\n" : "");
}

std::string body_of(const Plan& plan) {
  const bool is_exact = plan.config.is_exact();
  const std::string start = is_exact ? exact_geometry_of(plan.config) : "";
  const std::string_view geometry = is_exact ? "kGeometry" : "geometry";
  const Stages& stages = plan.problem_class().stages;
  const std::string item = fmt::format(".items[tensor_of_tile<Plan>({}, values, tile)]", geometry);
  const std::string sides = names_of_sides(stages.list_capacity > 0 ? item : "");
  const std::string run =
      fmt::format("run_{}(tensors{});", plan.strategy().name(),
                  plan.config.maps.empty() ? "" : ", " + names_of_sides("_map"));
  if (!stages.exist())
    return fmt::format("{}  const Tensors<Plan> tensors = {{{}, {}}};\n  {}", start, sides,
                       geometry, run);
  const std::string inputs = pointers_among(kSides, stages.expression.further_inputs(), stages);
  return start +
         for_each_tile(
             plan, fmt::format("    Tensors<Plan> tensors = {{{}, {}, tile, &values, {{{}}}}};\n"
                               "    if (turn_to_page(tensors, {})) {}",
                               sides, geometry, inputs,
                               pointers_among(kSourcePages, kSides, stages), run));
}

constexpr std::string_view kKernelText = R"(#include "strategies/{strategy}.cuh"

using namespace permuted::device;

{expression}struct Plan : {contract}Constants {{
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

constexpr std::string_view kBuiltInStart = R"(#include "built_in/kernel.cuh"
#include "built_in/pool_kernel.cuh"
#include "built_in/skipped_pages_kernel.cuh"

using namespace permuted::device;

extern "C" __global__ void {}(
    const __grid_constant__ permuted::skipped_pages::Arguments arguments) {{
  clear_skipped_pages(arguments);
}}
)";

}  // namespace

std::string render_built_in_source() {
  std::string source = fmt::format(kBuiltInStart, kSkippedPagesEntry);
  for (const BuiltInKind& kind : kBuiltInKinds) {
    source +=
        fmt::format(kBuiltInText, kind.entry, kind.element_bytes, kind.destination_element_bytes,
                    constant_of(kind.from), constant_of(kind.to));
  }
  for (std::size_t entry = 0; entry < kPoolCopyEntries; ++entry)
    source += fmt::format(kPoolCopyText, pool_copy_entry(entry), 1 << entry);
  return source;
}

std::string render_source(const Plan& plan) {
  Constants constants;
  add_common(constants, plan);
  plan.strategy().add_constants(plan, constants);
  if (plan.problem_class().stages.exist()) add_stages(constants, plan);
  const std::vector<std::string> parameters = parameters_of(plan.config);
  const ProblemClass& problem_class = plan.problem_class();
  const std::string expression =
      problem_class.stages.expression.empty() ? "" : render_expression(problem_class);
  return fmt::format(
      kKernelText, fmt::arg("expression", expression), fmt::arg("strategy", plan.strategy().name()),
      fmt::arg("contract", camel_case(plan.strategy().name())),
      fmt::arg("constants", constants.text()), fmt::arg("entry", plan.config.entry),
      fmt::arg("parameters", fmt::join(parameters, ",\n    ")), fmt::arg("body", body_of(plan)));
}

}  // namespace permuted
