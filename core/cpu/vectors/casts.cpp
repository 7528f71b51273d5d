// Most loops here are the kernels' own scalar code, which the compiler vectorises for each
// instruction set. So their bits cannot drift from the GPU's.
#include <cmath>
#include <cstring>

#include "core/cpu/vectors/vectors.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/vectors/casts.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace permuted::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using numbers::Format;
using numbers::HostMath;

template <Format kFormat>
using Stored = hwy::UnsignedFromSize<bytes_of(kFormat)>;

// Highway's portable float16 neither rounds to even nor has infinities, so it is used only where
// the CPU has instructions. Both of these return how many numbers they have done.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
Int widen_halves(const std::byte* from, Int count, float* values) {
  const hn::ScalableTag<float> tag;
  const hn::Rebind<hwy::float16_t, decltype(tag)> halves;
  const Int lanes = hn::Lanes(tag);
  Int i = 0;
  for (const auto* codes = reinterpret_cast<const hwy::float16_t*>(from); i + lanes <= count;
       i += lanes)
    hn::StoreU(hn::PromoteTo(tag, hn::LoadU(halves, codes + i)), tag, values + i);
  return i;
}

Int round_to_halves(const float* values, Int count, std::byte* to) {
  const hn::ScalableTag<float> tag;
  const hn::Rebind<hwy::float16_t, decltype(tag)> halves;
  const auto nan = hn::Set(tag, numbers::same_bits<float>(numbers::kFloatNan));
  const Int lanes = hn::Lanes(tag);
  Int i = 0;
  for (auto* codes = reinterpret_cast<hwy::float16_t*>(to); i + lanes <= count; i += lanes) {
    const auto wide = hn::LoadU(tag, values + i);
    hn::StoreU(hn::DemoteTo(halves, hn::IfThenElse(hn::IsNaN(wide), nan, wide)), halves, codes + i);
  }
  return i;
}
#else
Int widen_halves(const std::byte*, Int, float*) { return 0; }
Int round_to_halves(const float*, Int, std::byte*) { return 0; }
#endif

template <Format kFormat, class Real>
[[gnu::flatten]] void decode_as(const std::byte* HWY_RESTRICT from, Int count,
                                Real* HWY_RESTRICT values) {
  Int i = 0;
  if constexpr (kFormat == numbers::kFloat16 && sizeof(Real) == 4)
    i = widen_halves(from, count, values);
  for (; i < count; ++i) {
    Stored<kFormat> bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    values[i] = numbers::decode<HostMath, kFormat, Real>(bits);
  }
}

template <Format kFormat, bool kSaturates, class Real>
[[gnu::flatten]] void encode_as(const Real* HWY_RESTRICT values, Int count,
                                std::byte* HWY_RESTRICT to) {
  Int i = 0;
  if constexpr (kFormat == numbers::kFloat16 && sizeof(Real) == 4)
    i = round_to_halves(values, count, to);
  for (; i < count; ++i) {
    const auto bits =
        static_cast<Stored<kFormat>>(numbers::encode<HostMath, kFormat, kSaturates>(values[i]));
    std::memcpy(to + i * sizeof bits, &bits, sizeof bits);
  }
}

template <Format kFrom, Format kTo, bool kSaturates>
[[gnu::flatten]] void cast_as(const std::byte* HWY_RESTRICT from, Int count,
                              std::byte* HWY_RESTRICT to) {
  for (Int i = 0; i < count; ++i) {
    Stored<kFrom> bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    const auto result =
        static_cast<Stored<kTo>>(numbers::cast<HostMath, kFrom, kTo, kSaturates, double>(bits));
    std::memcpy(to + i * sizeof result, &result, sizeof result);
  }
}

template <Format kFrom>
void cast_from(const Conversion& conversion, const std::byte* from, Int count, std::byte* to) {
  with_format(conversion.to, [&](auto constant) {
    conversion.saturates
        ? cast_as<kFrom, constant.value, can_saturate(constant.value)>(from, count, to)
        : cast_as<kFrom, constant.value, false>(from, count, to);
  });
}

void cast_wide_here(const Conversion& conversion, const std::byte* from, Int count, std::byte* to) {
  conversion.from == numbers::kInt64 ? cast_from<numbers::kInt64>(conversion, from, count, to)
                                     : cast_from<numbers::kUint64>(conversion, from, count, to);
}

template <class Real>
struct Rows {
  static void decode(Format format, const std::byte* from, Int count, Real* values) {
    with_format(format, [&](auto constant) { decode_as<constant.value>(from, count, values); });
  }

  static void encode(Format format, bool saturates, const Real* values, Int count, std::byte* to) {
    with_format(format, [&](auto constant) {
      saturates ? encode_as<constant.value, can_saturate(constant.value)>(values, count, to)
                : encode_as<constant.value, false>(values, count, to);
    });
  }

  template <bool kHasScales, bool kHasAddends>
  [[gnu::flatten]] static void fuse(const Real* values, Factors<Real> scales, Factors<Real> addends,
                                    Int count, Real* sums) {
#pragma GCC ivdep
    for (Int i = 0; i < count; ++i) {
      sums[i] = std::fma(values[i], kHasScales ? scales.row[i] : scales.number,
                         kHasAddends ? addends.row[i] : addends.number);
    }
  }

  static void multiply_add(const Real* values, Factors<Real> scales, Factors<Real> addends,
                           Int count, Real* sums) {
    const auto loop = scales.row != nullptr
                          ? (addends.row != nullptr ? fuse<true, true> : fuse<true, false>)
                          : (addends.row != nullptr ? fuse<false, true> : fuse<false, false>);
    loop(values, scales, addends, count, sums);
  }

  static void truncate(Real* values, Int count) {
    for (Int i = 0; i < count; ++i) values[i] = HostMath::toward_zero(values[i]);
  }
};

template <class Real>
constexpr RowFunctions<Real> kRowFunctions{Rows<Real>::decode, Rows<Real>::encode,
                                           Rows<Real>::multiply_add, Rows<Real>::truncate};

const RowFunctions<float>* for_floats() { return &kRowFunctions<float>; }
const RowFunctions<double>* for_doubles() { return &kRowFunctions<double>; }

}  // namespace permuted::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace permuted::vectors {

HWY_EXPORT(for_floats);
HWY_EXPORT(for_doubles);
HWY_EXPORT(cast_wide_here);

void cast_wide_integers(const Conversion& conversion, const std::byte* from, Int count,
                        std::byte* to) {
  HWY_DYNAMIC_DISPATCH(cast_wide_here)(conversion, from, count, to);
}

template <>
const RowFunctions<float>& row_functions() {
  return *HWY_DYNAMIC_DISPATCH(for_floats)();
}

template <>
const RowFunctions<double>& row_functions() {
  return *HWY_DYNAMIC_DISPATCH(for_doubles)();
}

}  // namespace permuted::vectors
#endif
