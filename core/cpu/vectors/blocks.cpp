// As in nodes.cpp, these loops are the kernels' own scalar code, vectorised by the compiler.
#include <algorithm>

#include "core/cpu/vectors/vectors.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/vectors/blocks.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace permuted::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using numbers::HostMath;
using quantizing::Element;
using quantizing::Rule;

template <Int kBlock>
[[gnu::flatten]] void measure_blocks(const float* values, Int count, unsigned* magnitudes) {
  const hn::CappedTag<float, kBlock> floats;
  const hn::RebindToSigned<decltype(floats)> words;
  for (Int block = 0; block < count; ++block, values += kBlock) {
    auto largest = hn::Zero(words);
    for (Int i = 0; i < kBlock; i += hn::Lanes(floats))
      largest = hn::Max(largest, hn::BitCast(words, hn::Abs(hn::LoadU(floats, values + i))));
    magnitudes[block] = hn::GetLane(hn::MaxOfLanes(words, largest));
  }
  for (Int block = 0; block < count; ++block)
    magnitudes[block] = quantizing::magnitude_of<HostMath, numbers::kFloat32>(magnitudes[block]);
}

template <Rule kRule>
[[gnu::flatten]] void choose_scales(Element element, float tensor_scale, const unsigned* magnitudes,
                                    Int count, unsigned* codes, float* factors) {
#pragma GCC ivdep
  for (Int i = 0; i < count; ++i) {
    const quantizing::Scaling scaling =
        quantizing::scaling_for<HostMath>(kRule, element, magnitudes[i], tensor_scale);
    codes[i] = scaling.code;
    factors[i] = scaling.factor;
  }
}

template <Int kBlock>
[[gnu::flatten]] void multiply_blocks(const float* factors, Int count, float* values) {
  for (Int block = 0; block < count; ++block, values += kBlock) {
    const float factor = factors[block];
#pragma GCC unroll 1  // Or it is unrolled before it can be vectorised.
    for (Int i = 0; i < kBlock; ++i) values[i] = HostMath::multiply(values[i], factor);
  }
}

template <Rule kRule, Int kBlock>
[[gnu::flatten]] void dequantize_blocks(Format format, float tensor_scale, const unsigned* codes,
                                        Int count, float* values) {
  for (Int block = 0; block < count; ++block, values += kBlock) {
    const float scale = quantizing::value_of_scale<HostMath>(kRule, codes[block], tensor_scale);
#pragma GCC unroll 1
    for (Int i = 0; i < kBlock; ++i)
      values[i] = quantizing::dequantized<HostMath>(format, values[i], scale);
  }
}

// It takes two loops for the compiler to vectorise this.
[[gnu::flatten]] void round_to_pairs(Rows operands, Int count, std::byte* to) {
  constexpr Int kPairs = 128;
  std::array<std::uint8_t, 2 * kPairs> codes;  // NOLINT(*-member-init)
  for (Int done = 0; done < count; done += kPairs) {
    const auto* values = reinterpret_cast<const float*>(operands[0]) + 2 * done;
    const Int pairs = std::min(kPairs, count - done);
    for (Int i = 0; i < 2 * pairs; ++i) codes[i] = quantizing::round_to_e2m1<HostMath>(values[i]);
    for (Int i = 0; i < pairs; ++i)
      to[done + i] = static_cast<std::byte>(codes[2 * i] | codes[2 * i + 1] << 4);
  }
}

[[gnu::flatten]] void widen_pairs(Rows operands, Int count, std::byte* to) {
  auto* values = reinterpret_cast<float*>(to);
  // The kernels' way makes 0.5 of a subnormal number, which many CPUs take 100 cycles over.
  const auto widen = [](unsigned code) {
    const bool is_half = (code & 7) == 1;
    return quantizing::widen_e2m1(code + (is_half ? 1 : 0)) * (is_half ? 0.5F : 1);
  };
#pragma GCC ivdep
  for (Int i = 0; i < count; ++i) {
    const auto pair = static_cast<unsigned>(operands[0][i]);
    values[2 * i] = widen(pair);
    values[2 * i + 1] = widen(pair >> 4);
  }
}

template <Rule kRule, Int kBlock>
constexpr BlockFunctions kFunctions{measure_blocks<kBlock>,  choose_scales<kRule>,
                                    multiply_blocks<kBlock>, dequantize_blocks<kRule, kBlock>,
                                    round_to_pairs,          widen_pairs};

template <Rule kRule>
BlockFunctions functions_of(Int block) {
  return block == 16   ? kFunctions<kRule, 16>
         : block == 32 ? kFunctions<kRule, 32>
                       : kFunctions<kRule, 128>;
}

BlockFunctions block_functions_here(Rule rule, Int block) {
  using enum Rule;
  return std::array{functions_of<kReciprocal>,     functions_of<kPowerOfTwo>,
                    functions_of<kPowerOfTwoByte>, functions_of<kExponentUp>,
                    functions_of<kExponentOcp>,    functions_of<kTwoLevel>}
      .at(static_cast<std::size_t>(rule))(block);
}

}  // namespace permuted::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace permuted::vectors {

HWY_EXPORT(block_functions_here);

BlockFunctions block_functions(quantizing::Rule rule, Int block) {
  return HWY_DYNAMIC_DISPATCH(block_functions_here)(rule, block);
}

}  // namespace permuted::vectors
#endif
