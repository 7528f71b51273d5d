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

// An operation that is not exact may give other last bits on another Machine.
template <unsigned kOperandCount, unsigned kDomains, bool kExact = true>
struct Operation {
  static constexpr unsigned kOperands = kOperandCount;
  static constexpr unsigned kTakes = kDomains;
  static constexpr bool kIsExact = kExact;
};

template <class T>
constexpr bool kIsReal = static_cast<T>(0.5) != 0;

// The type in which a sum or a product wraps, where a signed one would overflow.
PERMUTED_INLINE numbers::Word wrapping(long long a) { return static_cast<numbers::Word>(a); }
template <class T>
PERMUTED_INLINE T wrapping(T a) {
  return a;
}

struct Negate : Operation<1, kReals | kIntegers> {
  static constexpr const char* kName = "Negate";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return static_cast<T>(-wrapping(a));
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

struct Add : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Add";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return static_cast<T>(wrapping(a) + wrapping(b));
  }
};

struct Subtract : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Subtract";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
};

// The Machine keeps a compiler from fusing it with a sum.
struct Multiply : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Multiply";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    if constexpr (kIsReal<T>) {
      return Machine::multiply(a, b);
    } else {
      return static_cast<T>(wrapping(a) * wrapping(b));
    }
  }
};

struct Divide : Operation<2, kReals> {
  static constexpr const char* kName = "Divide";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a / b;
  }
};

struct Abs : Operation<1, kReals | kIntegers> {
  static constexpr const char* kName = "Abs";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    if constexpr (kIsReal<T>) {
      return Machine::size_of(a);
    } else {
      return a > 0 ? a : Negate::apply<Machine>(a);
    }
  }
};

// This and the next give a NaN if either operand is one, and b if the two are equal.
struct Minimum : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Minimum";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

struct Maximum : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Maximum";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
  }
};

// A comparison gives 1 or 0, in its operands' format.
struct Less : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Less";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a < b ? T{1} : T{0};
  }
};

struct LessEqual : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "LessEqual";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a <= b ? T{1} : T{0};
  }
};

struct Equal : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "Equal";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a == b ? T{1} : T{0};
  }
};

struct NotEqual : Operation<2, kReals | kIntegers> {
  static constexpr const char* kName = "NotEqual";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a != b ? T{1} : T{0};
  }
};

struct And : Operation<2, kIntegers> {
  static constexpr const char* kName = "And";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a & b;
  }
};

struct Or : Operation<2, kIntegers> {
  static constexpr const char* kName = "Or";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a, T b) {
    return a | b;
  }
};

struct Not : Operation<1, kIntegers> {
  static constexpr const char* kName = "Not";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return ~a;
  }
};

struct Sqrt : Operation<1, kReals> {
  static constexpr const char* kName = "Sqrt";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::square_root(a);
  }
};

struct Rsqrt : Operation<1, kReals, false> {
  static constexpr const char* kName = "Rsqrt";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::reciprocal_square_root(a);
  }
};

struct Exp : Operation<1, kReals, false> {
  static constexpr const char* kName = "Exp";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::exponential(a);
  }
};

struct Log : Operation<1, kReals, false> {
  static constexpr const char* kName = "Log";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::logarithm(a);
  }
};

struct Tanh : Operation<1, kReals, false> {
  static constexpr const char* kName = "Tanh";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::hyperbolic_tangent(a);
  }
};

struct Erf : Operation<1, kReals, false> {
  static constexpr const char* kName = "Erf";

  template <class Machine, class T>
  static PERMUTED_INLINE T apply(T a) {
    return Machine::error_function(a);
  }
};

template <class... Operations>
struct List {};

using All =
    List<Negate, Truncate, MultiplyAdd, Add, Subtract, Multiply, Divide, Abs, Minimum, Maximum,
         Less, LessEqual, Equal, NotEqual, And, Or, Not, Sqrt, Rsqrt, Exp, Log, Tanh, Erf>;

}  // namespace permuted::operations
