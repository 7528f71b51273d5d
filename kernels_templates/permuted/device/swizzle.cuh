#pragma once

#include <permuted/device/types.cuh>

namespace permuted::device {

// CuTe's Swizzle<3, 4, 3> turns YYY'ZZZ'xxxx into YYY'(ZZZ^YYY)'xxxx. A negative shift XORs ZZZ
// into YYY instead. It acts on what it is given: TMA's patterns are Swizzle<1 to 3, 4, 3> on bytes.
template <int kBits, int kBase, int kShift>
struct Swizzle {
  static constexpr int kDistance = kShift < 0 ? -kShift : kShift;
  static_assert(kBits >= 0 && kBase >= 0 && kDistance >= kBits,
                "Swizzle takes bits >= 0, base >= 0 and abs(shift) >= bits");

  template <class Offset>
  static PERMUTED_INLINE constexpr Offset apply(Offset offset) {
    static_assert(detail::kIsInteger<Offset> && kBits + kBase + kDistance <= 8 * sizeof(Offset),
                  "Swizzle takes an integer offset that is wide enough for its bits");
    constexpr auto kLowField = static_cast<Offset>(((U64{1} << kBits) - 1) << kBase);
    if constexpr (kShift >= 0) return offset ^ (offset >> kDistance & kLowField);
    return offset ^ ((offset & kLowField) << kDistance);
  }
};

}  // namespace permuted::device
