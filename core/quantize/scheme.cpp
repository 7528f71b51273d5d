#include "core/quantize/scheme.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/base/error.hpp"
#include "core/lower/formula.hpp"

namespace permuted {
namespace {

using quantizing::Element;
using quantizing::Reach;
using quantizing::Rule;

struct NamedRecipe {
  std::string_view name;
  Element element;
  Rule rule;
  Reach reach;
  Int block = quantizing::kTileColumns;
  std::string_view given{};  // The field that may save it a pass.
};

constexpr auto kRecipes = std::to_array<NamedRecipe>({
    {"fp8_1x128", Element::kE4M3, Rule::kReciprocal, Reach::kBlock, 128},
    {"fp8_128x128", Element::kE4M3, Rule::kReciprocal, Reach::kSquare, 128},
    {"fp8_row", Element::kE4M3, Rule::kReciprocal, Reach::kLine},
    {"fp8_tensor", Element::kE4M3, Rule::kReciprocal, Reach::kTensor, 128, "scale"},
    {"mxfp8", Element::kE4M3, Rule::kExponentUp, Reach::kBlock, 32},
    {"mxfp4", Element::kE2M1, Rule::kExponentUp, Reach::kBlock, 32},
    {"nvfp4", Element::kE2M1, Rule::kTwoLevel, Reach::kBlock, 16, "maximum"},
});

// In the order of ScaleLayout.
constexpr std::array<std::string_view, 6> kLayoutNames{
    "plain",        "column_major", "column_major_padded", "transposed_padded",
    "packed_int32", kBlockedScales};

const NamedRecipe& recipe_named(std::string_view name) {
  const auto* found = std::ranges::find(kRecipes, name, &NamedRecipe::name);
  if (found != kRecipes.end()) return *found;
  std::vector<std::string_view> names;
  names.reserve(kRecipes.size());
  for (const NamedRecipe& each : kRecipes) names.push_back(each.name);
  reject("recipe: {} is not one of {}", in_quotes(name), fmt::join(names, ", "));
}

numbers::Format wide_format_of(const Quantization& quantization) {
  const DType dtype = parse_dtype(quantization.dtype);
  if (dtype.name != "float32" && dtype.name != "bfloat16" && dtype.name != "float16")
    reject<WrongType>("dtype: {} must be float32, bfloat16 or float16", dtype.name);
  return format_of(dtype);
}

Element element_of(const Quantization& quantization, const NamedRecipe& recipe) {
  if (quantization.element_dtype.empty()) return recipe.element;
  if (recipe.element == Element::kE2M1)
    reject<WrongType>("element_dtype: {} has codes of 4 bits, so it takes none", recipe.name);
  const std::string_view name = parse_dtype(quantization.element_dtype, "element_dtype").name;
  if (name != "float8_e4m3fn" && name != "float8_e5m2")
    reject<WrongType>("element_dtype: {} must be float8_e4m3fn or float8_e5m2", name);
  return name == "float8_e5m2" ? Element::kE5M2 : Element::kE4M3;
}

Rule rule_of(const Quantization& quantization, const NamedRecipe& recipe) {
  if (quantization.power_of_two && recipe.rule != Rule::kReciprocal)
    reject("power_of_two: it is for float32 scales, which {} does not have", recipe.name);
  if (quantization.power_of_two)
    return quantization.scale_layout == "packed_int32" ? Rule::kPowerOfTwoByte : Rule::kPowerOfTwo;
  return quantization.rounding == "ocp" ? Rule::kExponentOcp : recipe.rule;
}

void check_rounding(const std::string& rounding, const NamedRecipe& recipe) {
  if (rounding.empty()) return;
  if (rounding != "up" && rounding != "ocp")
    reject("rounding: {} must be up or ocp", in_quotes(rounding));
  if (recipe.rule != Rule::kExponentUp)
    reject("rounding: it is for mxfp8 and mxfp4, and not for {}", recipe.name);
}

bool is_given(std::string_view field, const Operand& operand, const NamedRecipe& recipe) {
  const numbers::Format format = factor_format(field, operand).value_or(numbers::kNone);
  if (format == numbers::kNone && !operand.value) return false;
  if (field != recipe.given)
    reject("{}: it is for {}, and not for {}", field,
           std::ranges::find(kRecipes, field, &NamedRecipe::given)->name, recipe.name);
  if (operand.value) {
    const auto number = static_cast<float>(*operand.value);
    if (number < 0 || !std::isfinite(number))
      reject("{}: {} must be a finite float32, and not negative", field, *operand.value);
  } else if (format != numbers::kFloat32) {
    reject<WrongType>("{}: its type {} must be float32", field, name_of(format));
  } else if (std::ranges::count(operand.shape, 1) != std::ssize(operand.shape)) {
    reject("{}: the tensor must have one element", field);
  }
  return true;
}

// Empty if it does.
std::string_view why_layout_misfits(ScaleLayout layout, const Scheme& scheme) {
  const bool has_blocks = scheme.reach == Reach::kBlock || scheme.reach == Reach::kSquare;
  switch (layout) {
    case ScaleLayout::kPlain:
      return "";
    case ScaleLayout::kColumnMajor:
    case ScaleLayout::kColumnMajorPadded:
      return scheme.reach != Reach::kTensor ? "" : "recipes with more than one scale";
    case ScaleLayout::kTransposedPadded:
      return scheme.reach == Reach::kSquare ? "" : "fp8_128x128";
    case ScaleLayout::kPackedInt32:
      return has_blocks && bytes_of_scale(scheme.rule) == 1 && !scheme.has_tensor_scale()
                 ? ""
                 : "mxfp8 and mxfp4, and fp8_1x128 and fp8_128x128 with power_of_two";
    case ScaleLayout::kBlocked:
      return bytes_of_scale(scheme.rule) == 1 ? "" : "mxfp8, mxfp4 and nvfp4";
  }
  return "";
}

}  // namespace

Scheme scheme_of(const Quantization& quantization) {
  const NamedRecipe& recipe = recipe_named(quantization.recipe);
  check_rounding(quantization.rounding, recipe);
  const bool has_scale = is_given("scale", quantization.scale, recipe);
  const bool has_maximum = is_given("maximum", quantization.maximum, recipe);
  if (has_scale && quantization.power_of_two)
    reject("power_of_two: a given scale is used as it is, so give one or the other");
  return {.format = wide_format_of(quantization),
          .element = element_of(quantization, recipe),
          .rule = rule_of(quantization, recipe),
          .reach = recipe.reach,
          .block = recipe.block,
          .is_given = has_scale || has_maximum};
}

ScaleLayout scale_layout_of(const Quantization& quantization, const Scheme& scheme) {
  const std::string& name = quantization.scale_layout;
  if (name.empty()) return ScaleLayout::kPlain;
  const auto* found = std::ranges::find(kLayoutNames, name);
  if (found == kLayoutNames.end())
    reject("scale_layout: {} is not one of {}", in_quotes(name), fmt::join(kLayoutNames, ", "));
  const auto layout = static_cast<ScaleLayout>(found - kLayoutNames.begin());
  if (const std::string_view users = why_layout_misfits(layout, scheme); !users.empty())
    reject("scale_layout: {} is for {}, and not for {} as given", name, users, quantization.recipe);
  return layout;
}

const Operand& given_operand(const Quantization& quantization) {
  return recipe_named(quantization.recipe).given == "scale" ? quantization.scale
                                                            : quantization.maximum;
}

}  // namespace permuted
