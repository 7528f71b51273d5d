#include "client/sources/pack_format_1.hpp"

#include <cstring>

#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/lower/formula.hpp"
#include "proto/wire/kernel_config.hpp"

namespace permuted::format_1 {
namespace {

constexpr int kFactors = 2;

// A kernel with stages takes (source, destination, geometry, Values, further geometries, scale,
// bias, source pages, destination pages), and then FurtherValues if it needs any of them.
struct Values {
  std::array<double, kFactors> numbers;
  std::array<unsigned, 4> fill;
  std::array<Int, kFactors> factor_bytes;
  std::array<Int, kMaxMasks> mask_limits;
  Int tiles_per_page;
  Int pages;
  std::array<Int, kSides> page_extents;
  std::array<Int, kSides + kFactors> page_strides;
};

struct FurtherValues {
  std::array<double, 3> numbers;  // From kScaleImaginary on.
  Int page_stride;
  Int slots_per_page;
  unsigned slots_magic;
  unsigned slots_shift;
  unsigned max_blocks;
  unsigned tiles;
};

static_assert(sizeof(Values) == 144 && sizeof(FurtherValues) == 56);

void name_expression(internal::ProblemClass::Stages& stages) {
  const auto format = [](int number) {
    if (number < 0 || number >= numbers::kFormatCount) fail(Code::kInternal, "a format is unknown");
    return static_cast<Format>(number);
  };
  const Formula formula{
      .from = format(stages.from()),
      .to = format(stages.to()),
      .is_complex = stages.is_complex(),
      .conjugates = stages.conjugates(),
      .saturates = stages.saturates(),
      .accumulates = stages.accumulates(),
      .has_complex_factors = stages.has_complex_factors(),
      .scale = stages.has_scale() ? std::optional(format(stages.scale())) : std::nullopt,
      .bias = stages.has_bias() ? std::optional(format(stages.bias())) : std::nullopt};
  if (formula.exists()) stages.set_expression(name_of(formula));
}

// The entries of a cubin that quantises spell out its Variant.
std::string entry_of(const Variant& variant, Pass pass) {
  const auto digit = [](auto value) { return static_cast<int>(value); };
  const Scheme& scheme = variant.scheme;
  return fmt::format("permuted_quantize_{}_v1_{}{}{}{}{}_{}{}{}_{}_{}x{}", name_of(pass),
                     digit(scheme.format), digit(scheme.element), digit(scheme.rule),
                     digit(scheme.reach), digit(scheme.is_given), digit(variant.values),
                     digit(variant.across), digit(variant.down), scheme.block, variant.threads,
                     variant.patch_rows);
}

// The only stand-in that these cubins have is kFew.
PerAxis<Pass> stored_of(PerAxis<Pass> passes) {
  while (is_stand_in(passes.back()) && passes.back() != Pass::kFew) passes.pop_back();
  return passes;
}

Canonical with_source_leading(const Form& form) {
  Canonical problem = std::get<Canonical>(form);
  lead_with(kSource, problem);
  return problem;
}

// Offsets go in pairs, each with a geometry of its own. With no pair, there is one of zeros.
GeometryWords further_geometries(const KernelConfig& config, const Canonical& problem) {
  GeometryWords words;
  const auto add_pair = [&](int first) {
    const GeometryWords pair = geometry_of(config, problem, {first, first + 1});
    words.insert(words.end(), pair.begin(), pair.end());
  };
  if (problem.stages.expression.further_inputs() > 0) add_pair(kScale);
  for (int mask = 0; mask < problem.stages.masks; mask += 2) add_pair(kFirstMask + mask);
  if (words.empty() && problem.stages.exist())
    words.resize(geometry_of(config, problem, {kSource, kDestination}).size());
  return words;
}

bool can_run(const KernelConfig& config, const Canonical& problem) {
  if (!contains(config.problem_class, problem)) return false;
  if (!config.is_exact()) return true;
  GeometryWords words = geometry_of(config, problem, {kSource, kDestination});
  const GeometryWords further = further_geometries(config, problem);
  words.insert(words.end(), further.begin(), further.end());
  return std::ranges::equal(words, config.exact_geometry);
}

// Where the Expression does not use it, the scale is 1 and the others are zeros.
double number_of(FormulaNumber index, const Canonical& problem) {
  const numbers::Word bits = problem.values.numbers[index];
  for (const Node& node : problem.stages.expression.nodes()) {
    if (node.kind != Node::Kind::kNumber || node.index != index) continue;
    return node.format == numbers::kFloat32 ? numbers::from_bits<numbers::kFloat32>(bits)
                                            : numbers::from_bits<numbers::kFloat64>(bits);
  }
  return index == kScaleNumber ? 1 : index == kBiasNumber ? -0.0 : 0;
}

bool has_further_values(const Stages& stages) {
  const auto is_further = [](const Node& node) {
    return node.kind == Node::Kind::kNumber && node.index >= kScaleImaginary;
  };
  return stages.has_slots || stages.has_few_blocks ||
         std::ranges::any_of(stages.expression.nodes(), is_further);
}

void add_stages(const KernelConfig& config, const Canonical& problem, Launch& launch) {
  const StageValues now = stage_values(config, problem);
  const PageAxis& pages = now.pages;
  launch.add_struct(
      Values{{number_of(kScaleNumber, problem), number_of(kBiasNumber, problem)},
             std::to_array(now.fill),
             {now.spans[0].bytes, now.spans[1].bytes},
             {now.mask_limits[0], now.mask_limits[1], now.mask_limits[2], now.mask_limits[3]},
             now.tiles_per_page,
             pages.count,
             {pages.extents[kSource], pages.extents[kDestination]},
             {pages.strides[kSource], pages.strides[kDestination], pages.strides[kScale],
              pages.strides[kBias]}});
  add_geometry(config, further_geometries(config, problem), launch);
  for (const OperandId id : {kScale, kBias, kSourcePages, kDestinationPages})
    launch.add_pointer(id);
  if (!has_further_values(problem.stages)) return;
  launch.add_struct(FurtherValues{{number_of(kScaleImaginary, problem), number_of(kBeta, problem),
                                   number_of(kBetaImaginary, problem)},
                                  now.slots.page_stride,
                                  now.slots.per_page,
                                  now.slots.magic,
                                  now.slots.shift,
                                  static_cast<unsigned>(problem.max_blocks),
                                  now.tiles});
}

}  // namespace

bool holds(const internal::Pack::Entry& entry) {
  return !entry.first_pass().empty() || entry.kernel().recipe().version() == 1;
}

KernelConfig config_of(const internal::Pack::Entry& entry) {
  if (!entry.first_pass().empty()) return {.passes = {entry.first_pass()}};
  const v1::Recipe& recipe = entry.kernel().recipe();
  internal::KernelConfig details;
  details.ParseFromString(recipe.SerializeAsString());
  internal::ProblemClass& problem_class = *details.mutable_problem_class();
  name_expression(*problem_class.mutable_stages());
  for (internal::ProblemClass::Axis& axis : *problem_class.mutable_axes()) {
    const unsigned bits = axis.format_1_varying();
    axis.set_varying(bits % (1U << kFactors) | bits >> kFactors << kMaxFurtherInputs);
  }
  const std::string& bytes = details.format_1_geometries();
  const std::size_t width = problem_class.index_bytes() == 4 ? 4 : 8;
  for (std::size_t at = 0; at + width <= bytes.size(); at += width) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], width);
    details.add_exact_geometry(word);
  }
  return from_wire(recipe, details);
}

bool is_for(const KernelConfig& config, const Form& form) {
  if (const auto* quantizing = std::get_if<QuantizeForm>(&form)) {
    const Variant& variant = quantizing->variant;
    return !config.passes.empty() && config.passes[0] == entry_of(variant, variant.passes()[0]);
  }
  const Canonical problem = with_source_leading(form);
  if (!can_run(config, problem)) return false;
  ProblemClass coarse = coarse_class_of_sides(problem, classify(problem));
  coarse.inputs.clear();
  return config.is_exact() || coarse == config.problem_class;
}

KernelConfig with_all_passes(KernelConfig config, const Form& form) {
  if (const auto* quantizing = std::get_if<QuantizeForm>(&form)) {
    config.passes.clear();
    for (const Pass pass : stored_of(quantizing->variant.passes()))
      config.passes.push_back(entry_of(quantizing->variant, pass));
  }
  return config;
}

Launches bind(const KernelConfig& config, const Form& form) {
  if (const auto* quantizing = std::get_if<QuantizeForm>(&form))
    return bind_passes(*quantizing, fastest_of(stored_of(able_passes(*quantizing)), *quantizing));
  const Canonical problem = with_source_leading(form);
  if (!can_run(config, problem))
    fail(Code::kFailedPrecondition, "the pack's kernel does not serve '{}'; write the pack again",
         to_string(classify(problem)));
  Launches launches{start_launch(config, problem)};
  add_geometry(config, geometry_of(config, problem, {kSource, kDestination}), launches[0]);
  if (problem.stages.exist()) add_stages(config, problem, launches[0]);
  return launches;
}

}  // namespace permuted::format_1
