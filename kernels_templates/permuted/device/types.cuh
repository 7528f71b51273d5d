// Integer names, and the few type traits that the intrinsics check their arguments with.
#pragma once

#include <permuted/device/hardware.cuh>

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
constexpr bool kIsNumber = kIsInteger<T> || kIsOneOf<T, float, double>;

}  // namespace detail
}  // namespace permuted::device
