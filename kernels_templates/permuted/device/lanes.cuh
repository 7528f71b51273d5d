// Moving values between the 32 lanes of a warp. Every lane that has not exited must make the same
// call. Lane numbers wrap at 32, and a lane that has exited, or does not exist, holds zero.
#pragma once

#include <permuted/device/types.cuh>

namespace permuted::device {

constexpr U32 kWaveSize = 32;

namespace detail {

template <class T>
PERMUTED_INLINE T pull(T value, U32 lane) {
  if constexpr (kIsNarrowReal<T> && sizeof(T) == 1) {
    value.__x = pull(value.__x, lane);
    return value;
  } else if constexpr (kIsNarrowReal<T>) {
    reinterpret_cast<U16&>(value) = pull(reinterpret_cast<const U16&>(value), lane);
    return value;
  } else {
    lane %= kWaveSize;
    const bool is_present = (hardware::ballot(true) >> lane & 1) != 0;
    const T pulled = hardware::shuffle(value, lane);
    return is_present ? pulled : T{};
  }
}

template <class Lane, class Value>
constexpr bool kFitsPermute = kIsInteger<Lane> && kIsOneOf<Value, int, float>;

}  // namespace detail

// `identity` if `use_identity` is set, and else the `source` of that lane.
template <class T, class Lane, class Identity>
PERMUTED_INLINE T activelanepermute_wavewidth(T source, Lane lane, Identity identity,
                                              bool use_identity) {
  constexpr bool kFits =
      detail::kIsNumber<T> && detail::kIsInteger<Lane> && detail::kIsSame<T, Identity>;
  static_assert(kFits,
                "activelanepermute_wavewidth takes an integer or real source, an integer "
                "lane, and an identity of the source's type");
  if constexpr (kFits) {
    source = detail::pull(source, static_cast<U32>(lane));
    if (use_identity) source = identity;
  }
  return source;
}

// Pull: the `value` of that lane.
template <class Lane, class Value>
PERMUTED_INLINE Value ds_bpermute(Lane lane, Value value) {
  static_assert(detail::kFitsPermute<Lane, Value>,
                "ds_bpermute takes an integer lane and an int32 or float32 value");
  if constexpr (detail::kFitsPermute<Lane, Value>)
    value = detail::pull(value, static_cast<U32>(lane));
  return value;
}

// Push: sends `value` to that lane, and returns what was sent here. A lane that gets nothing gets
// zero, and of several senders the highest wins.
template <class Lane, class Value>
PERMUTED_INLINE Value ds_permute(Lane lane, Value value) {
  static_assert(detail::kFitsPermute<Lane, Value>,
                "ds_permute takes an integer lane and an int32 or float32 value");
  if constexpr (detail::kFitsPermute<Lane, Value>) {
    // CUDA can only pull, so each lane finds who names it, one bit of its number at a time.
    U32 senders = hardware::ballot(true);
    PERMUTED_UNROLL
    for (U32 bit = 1; bit < kWaveSize; bit *= 2) {
      const U32 with_bit = hardware::ballot((static_cast<U32>(lane) & bit) != 0);
      senders &= (hardware::lane_index() & bit) != 0 ? with_bit : ~with_bit;
    }
    const Value pulled = hardware::shuffle(value, hardware::highest_bit(senders | 1));
    value = senders != 0 ? pulled : Value{};
  }
  return value;
}

}  // namespace permuted::device
