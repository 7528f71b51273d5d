// Every operation of an expression. Kernels, the emulator and the CPU path all build this file, and
// the host makes its table of operations from the list at the end.
//
// All operands of an operation have one format. `Machine` is as in numbers.cuh.
#pragma once

#include "expression/values.cuh"

namespace permuted::operations {

using numbers::Exact;

// The formats that an operation takes, as bits.
enum Domain : unsigned { kReals = 1, kIntegers = 2, kExacts = 4 };

PERMUTED_INLINE constexpr Domain domain_of(numbers::Format format) {
  return format == numbers::kExact ? kExacts : is_integer(format) ? kIntegers : kReals;
}

template <unsigned kOperandCount, unsigned kDomains>
struct Operation {
  static constexpr unsigned kOperands = kOperandCount;
  static constexpr unsigned kTakes = kDomains;
};

struct Negate : Operation<1, kReals> {
  static constexpr const char* kName = "Negate";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return -a;
  }
};

struct Truncate : Operation<1, kReals | kExacts> {
  static constexpr const char* kName = "Truncate";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::toward_zero(a);
  }
  template <class Machine>
  static PERMUTED_INLINE Exact apply(Exact a) {
    return {a.whole, Machine::toward_zero(a.real), a.is_whole};
  }
};

// a * b + c, rounded once.
struct MultiplyAdd : Operation<3, kReals | kExacts> {
  static constexpr const char* kName = "MultiplyAdd";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b, T c) {
    return Machine::fused_multiply_add(a, b, c);
  }
  template <class Machine>
  static PERMUTED_INLINE Exact apply(Exact a, Exact b, Exact c) {
    using Bits = unsigned __int128;  // So that a sum that is too large wraps.
    const Bits sum =
        static_cast<Bits>(a.whole) * static_cast<Bits>(b.whole) + static_cast<Bits>(c.whole);
    return {static_cast<__int128>(sum), Machine::fused_multiply_add(a.real, b.real, c.real),
            a.is_whole && b.is_whole && c.is_whole};
  }
};

template <class... Operations>
struct List {};

using All = List<Negate, Truncate, MultiplyAdd>;

}  // namespace permuted::operations
