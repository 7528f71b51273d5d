// Integer names, and the few type traits that the intrinsics check their arguments with.
#pragma once

#include <permuted/device/hardware.cuh>

// CUDA's narrow reals, whose headers a kernel includes only if it needs them.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace permuted::device {

using Byte = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using U64 = unsigned long long;
using I64 = long long;

namespace detail {

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <class T, class... Options>
constexpr bool kIsOneOf = (kIsSame<T, Options> || ...);

template <class T>
constexpr bool kIsInteger =
    kIsOneOf<T, char, signed char, Byte, short, U16, int, U32, long, unsigned long, I64, U64>;

template <class T>
constexpr bool kIsNarrowReal =
    kIsOneOf<T, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2, __nv_fp8_e8m0>;

template <class T>
constexpr bool kIsNumber = kIsInteger<T> || kIsOneOf<T, float, double> || kIsNarrowReal<T>;

}  // namespace detail
}  // namespace permuted::device
