// Maps the offset that strides give to the real offset, for a side whose layout strides cannot
// express, such as a swizzle. It mirrors core/lower/remap.hpp.
#pragma once

#include <permuted/device/swizzle.cuh>

namespace permuted::device {

// The last digit has the extent 1, which means that it is unbounded.
template <U64 kExtent, I64 kStride>
struct Digit {
  template <class Index>
  static PERMUTED_INLINE Index take(Index& index) {
    const Index digit = kExtent == 1 ? index : index % static_cast<Index>(kExtent);
    index /= static_cast<Index>(kExtent);
    return digit * static_cast<Index>(kStride);
  }
};

template <I64 kOffset, class Swizzle, class... Digits>
struct RemapStep {
  template <class Index>
  static PERMUTED_INLINE Index at(Index offset) {
    [[maybe_unused]] Index index = offset + static_cast<Index>(kOffset);
    Index sum = sizeof...(Digits) == 0 ? index : 0;
    ((sum += Digits::take(index)), ...);
    return Swizzle::apply(sum);
  }
};

template <class... Steps>
struct Remap {
  template <class Index>
  static PERMUTED_INLINE Index at(Index offset) {
    ((offset = Steps::at(offset)), ...);
    return offset;
  }
};

}  // namespace permuted::device
