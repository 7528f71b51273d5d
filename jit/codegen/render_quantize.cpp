#include "jit/codegen/render_quantize.hpp"

#include "jit/codegen/constants.hpp"

namespace permuted {
namespace {

constexpr std::string_view kVariantText = R"(#include "quantize/dense.cuh"
#include "quantize/dequantize.cuh"
#include "quantize/measure.cuh"

using namespace permuted::device;

template <U32 kBlockThreads, U32 kPatchRows>
struct Plan : QuantizeConstants {{
{}  static constexpr auto kThreads = kBlockThreads;
  static constexpr auto kRows = kPatchRows;
}};
)";

constexpr std::string_view kPassText = R"(
extern "C" __global__ __launch_bounds__({threads}, {blocks_per_sm}) void {entry}(
    const __grid_constant__ Arguments arguments) {{
  run_{function}<{plan}>({arguments});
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
  // Only large tensors gain from it, and tall tiles serve those better without it.
  constants.flag("kPrefetchesEdges", variant.down == quantizing::Access::kTurned &&
                                         variant.passes().back() != Pass::kTall);
  return constants;
}

// The compiler must leave registers for this many blocks on an SM. A thread holds its patch, and
// needs about as many registers again.
Int blocks_per_sm(const Variant& variant, Pass pass) {
  constexpr Int kMostBlocks = 16;
  if (pass == Pass::kDense) return kMostBlocks;
  const BlockShape shape = variant.shape_of(pass);
  const Int patch_words = shape.patch_rows * quantizing::kRun * bytes_of(variant.scheme.format) / 4;
  const Int threads = patch_words <= 16 ? 1024 : patch_words <= 32 ? 768 : 512;
  return std::min<Int>(ceil_div(threads, shape.threads), kMostBlocks);
}

std::string render_pass(const Variant& variant, Pass pass) {
  const BlockShape shape = variant.shape_of(pass);
  const std::string plan = fmt::format("Plan<{}, {}>", shape.threads, shape.patch_rows);
  return fmt::format(kPassText, fmt::arg("threads", shape.threads),
                     fmt::arg("blocks_per_sm", blocks_per_sm(variant, pass)),
                     fmt::arg("entry", entry_of(pass)),
                     fmt::arg("function", name_of(is_stand_in(pass) ? variant.main_pass() : pass)),
                     fmt::arg("plan", plan),
                     fmt::arg("arguments", pass == Pass::kDense
                                               ? fmt::format("own_dense_tile<{}>(arguments)", plan)
                                               : "arguments"));
}

}  // namespace

std::string render_source(const Variant& variant) {
  std::string source = fmt::format(kVariantText, constants_of(variant).text());
  for (const Pass pass : variant.passes()) source += render_pass(variant, pass);
  return source;
}

}  // namespace permuted
