#include "jit/codegen/render_quantize.hpp"

#include "jit/codegen/constants.hpp"

namespace permuted {
namespace {

constexpr std::string_view kVariantText = R"(#include "quantize/dequantize.cuh"
#include "quantize/measure.cuh"

using namespace permuted::device;

struct Plan : QuantizeConstants {{
{}}};

struct FewPlan : Plan {{
  static constexpr auto kRows = 1U;
}};
)";

constexpr std::string_view kPassText = R"(
extern "C" __global__ __launch_bounds__(Plan::kThreads, {}) void {}(
    const __grid_constant__ Arguments arguments) {{
  run_{}<{}>(arguments);
}}
)";

template <class Enum>
std::string enumerator(std::string_view type, std::initializer_list<std::string_view> names,
                       Enum value) {
  return fmt::format("{}::k{}", type, std::data(names)[static_cast<std::size_t>(value)]);
}

Constants constants_of(const Variant& variant) {
  const auto access = [](quantizing::Access value) {
    return enumerator("Access", {"None", "Aligned", "Any", "Turned"}, value);
  };
  const Scheme& scheme = variant.scheme;
  Constants constants;
  constants.value("kFormat", constant_of(scheme.format));
  constants.value("kElement", enumerator("Element", {"E4M3", "E5M2", "E2M1"}, scheme.element));
  constants.value("kRule", enumerator("Rule",
                                      {"Reciprocal", "PowerOfTwo", "PowerOfTwoByte", "ExponentUp",
                                       "ExponentOcp", "TwoLevel"},
                                      scheme.rule));
  constants.value("kReach",
                  enumerator("Reach", {"Block", "Square", "Line", "Tensor"}, scheme.reach));
  constants.number("kBlock", scheme.block);
  constants.flag("kIsGiven", scheme.is_given);
  constants.value("kValues", access(variant.values));
  constants.value("kAcross", access(variant.across));
  constants.value("kDown", access(variant.down));
  constants.number("kThreads", variant.threads);
  constants.number("kRows", variant.patch_rows);
  return constants;
}

// The compiler must leave registers for this many threads on an SM. A thread holds its patch, and
// needs about as many registers again.
Int resident_threads(const Variant& variant) {
  const Int patch_words =
      variant.patch_rows * quantizing::kRun * bytes_of(variant.scheme.format) / 4;
  return patch_words <= 16 ? 1024 : patch_words <= 32 ? 768 : 512;
}

}  // namespace

std::string render_source(const Variant& variant) {
  std::string source = fmt::format(kVariantText, constants_of(variant).text());
  const Int blocks_per_sm = std::min<Int>(resident_threads(variant) / variant.threads, 16);
  const Pass main = variant.direction == Direction::kQuantize ? Pass::kTiles : Pass::kDequantize;
  for (const Pass pass : variant.passes()) {
    const bool is_few = pass == Pass::kFew;
    source += fmt::format(kPassText, blocks_per_sm, entry_of(pass), name_of(is_few ? main : pass),
                          is_few ? "FewPlan" : "Plan");
  }
  return source;
}

}  // namespace permuted
