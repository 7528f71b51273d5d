// Most loops here are the kernels' own scalar code, which the compiler vectorises for each
// instruction set. So their bits cannot drift from the GPU's.
#include <bit>
#include <cmath>
#include <cstring>

#include "core/cpu/vectors/vectors.hpp"
#include "expression/operations.cuh"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/vectors/nodes.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>
// It needs highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace permuted::vectors::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using numbers::Format;
using numbers::HostMath;

// A value as a row holds it.
template <Format kFormat>
using Stored = std::conditional_t<kFormat == numbers::kExact, numbers::Exact,
                                  hwy::UnsignedFromSize<bytes_of(kFormat)>>;

template <Format kFormat>
HWY_INLINE auto value_at(const std::byte* row, Int i) {
  Stored<kFormat> stored{};
  std::memcpy(&stored, row + i * sizeof stored, sizeof stored);
  if constexpr (kFormat == numbers::kExact) {
    return stored;
  } else {
    return numbers::from_bits<kFormat>(stored);
  }
}

template <Format kFormat, class Value>
HWY_INLINE void set_value(std::byte* row, Int i, Value value) {
  Stored<kFormat> stored{};
  if constexpr (kFormat == numbers::kExact) {
    stored = value;
  } else {
    stored = static_cast<Stored<kFormat>>(numbers::to_bits(value));
  }
  std::memcpy(row + i * sizeof stored, &stored, sizeof stored);
}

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

template <Format kFrom, Format kTo>
[[gnu::flatten]] void widen_row(Rows operands, Int count, std::byte* to) {
  Int first = 0;
  if constexpr (kFrom == numbers::kFloat16 && kTo == numbers::kFloat32)
    first = widen_halves(operands[0], count, reinterpret_cast<float*>(to));
#pragma GCC ivdep
  for (Int i = first; i < count; ++i)
    set_value<kTo>(to, i, numbers::widen<HostMath, kFrom, kTo>(value_at<kFrom>(operands[0], i)));
}

template <Format kFrom, Format kTo, bool kSaturates>
[[gnu::flatten]] void round_row(Rows operands, Int count, std::byte* to) {
  Int first = 0;
  if constexpr (kFrom == numbers::kFloat32 && kTo == numbers::kFloat16)
    first = round_to_halves(reinterpret_cast<const float*>(operands[0]), count, to);
#pragma GCC ivdep
  for (Int i = first; i < count; ++i) {
    set_value<kTo>(
        to, i, numbers::round<HostMath, kFrom, kTo, kSaturates>(value_at<kFrom>(operands[0], i)));
  }
}

template <class Operation, Format kFormat, std::size_t... kOperand>
[[gnu::flatten]] void apply_to_rows(Rows operands, Int count, std::byte* to) {
#pragma GCC ivdep
  for (Int i = 0; i < count; ++i) {
    set_value<kFormat>(
        to, i, Operation::template apply<HostMath>(value_at<kFormat>(operands[kOperand], i)...));
  }
}

// The compiler cannot vectorise a call of the C library. Highway has these three, for arguments
// from kLeast to kMost.
template <class Operation>
struct InVectors;
using Floats = hn::ScalableTag<float>;

template <>
struct InVectors<operations::Exp> {
  static constexpr float kLeast = -87;
  static constexpr float kMost = 87;
  static HWY_INLINE auto apply(hn::Vec<Floats> a) { return hn::Exp(Floats(), a); }
};

template <>
struct InVectors<operations::Log> {
  static constexpr float kLeast = std::numeric_limits<float>::min();
  static constexpr float kMost = std::numeric_limits<float>::max();
  static HWY_INLINE auto apply(hn::Vec<Floats> a) { return hn::Log(Floats(), a); }
};

template <>
struct InVectors<operations::Tanh> {
  static constexpr float kMost = std::numeric_limits<float>::max();
  static constexpr float kLeast = -kMost;
  static HWY_INLINE auto apply(hn::Vec<Floats> a) { return hn::Tanh(Floats(), a); }
};

// A result depends on its own argument alone, wherever that lies.
template <class Operation>
HWY_INLINE void apply_to_vector(const float* arguments, float* results) {
  using Function = InVectors<Operation>;
  const Floats tag;
  const auto vector = hn::LoadU(tag, arguments);
  hn::StoreU(Function::apply(vector), tag, results);
  if (hn::AllTrue(tag, hn::And(hn::Ge(vector, hn::Set(tag, Function::kLeast)),
                               hn::Le(vector, hn::Set(tag, Function::kMost)))))
    return;
  std::array<float, hn::MaxLanes(tag)> each{};
  hn::StoreU(vector, tag, each.data());
  for (std::size_t i = 0; i < each.size(); ++i) {
    const bool is_inside = each[i] >= Function::kLeast && each[i] <= Function::kMost;
    if (!is_inside) results[i] = Operation::template apply<HostMath>(each[i]);
  }
}

template <class Operation>
[[gnu::flatten]] void apply_in_vectors(Rows operands, Int count, std::byte* to) {
  constexpr Int kLanes = hn::MaxLanes(Floats());
  const auto* arguments = reinterpret_cast<const float*>(operands[0]);
  auto* results = reinterpret_cast<float*>(to);
  Int i = 0;
  for (; i + kLanes <= count; i += kLanes) apply_to_vector<Operation>(arguments + i, results + i);
  if (i == count) return;
  std::array<float, kLanes> last{};
  std::memcpy(last.data(), arguments + i, (count - i) * sizeof(float));
  apply_to_vector<Operation>(last.data(), last.data());
  std::memcpy(results + i, last.data(), (count - i) * sizeof(float));
}

template <Format kFormat>
[[gnu::flatten]] void select_rows(Rows operands, Int count, std::byte* to) {
#pragma GCC ivdep
  for (Int i = 0; i < count; ++i) {
    const auto if_true = value_at<kFormat>(operands[1], i);
    const auto if_false = value_at<kFormat>(operands[2], i);
    set_value<kFormat>(to, i, operands[0][i] != std::byte{0} ? if_true : if_false);
  }
}

template <class Operation, Format kFormat>
constexpr RowFunction row_function_of() {
  if constexpr ((Operation::kTakes & operations::domain_of(kFormat)) == 0) {
    return nullptr;
  } else if constexpr (kFormat == numbers::kFloat32 && requires { InVectors<Operation>::kMost; }) {
    return apply_in_vectors<Operation>;
  } else {
    return []<std::size_t... kOperand>(std::index_sequence<kOperand...>) {
      return apply_to_rows<Operation, kFormat, kOperand...>;
    }(std::make_index_sequence<Operation::kOperands>());
  }
}

template <Format kFormat, class... Operations>
RowFunction operation_in(int index, operations::List<Operations...>) {
  return std::array{row_function_of<Operations, kFormat>()...}.at(index);
}

// `kArithmetic` is the format that the node widens to, or else that of its operands.
template <Format kArithmetic>
RowFunction function_in(const Node& node, Format from) {
  if (node.kind == Node::Kind::kOperation)
    return operation_in<kArithmetic>(node.index, operations::All());
  RowFunction function = nullptr;
  with_format(node.kind == Node::Kind::kWiden ? from : node.format, [&](auto other) {
    constexpr Format kOther = other.value;
    if (node.kind == Node::Kind::kWiden) {
      function = widen_row<kOther, kArithmetic>;
    } else {
      function = node.saturates ? round_row<kArithmetic, kOther, can_saturate(kOther)>
                                : round_row<kArithmetic, kOther, false>;
    }
  });
  return function;
}

RowFunction row_function_here(const Node& node, Format from) {
  if (node.kind == Node::Kind::kSelect) {
    return std::array{select_rows<numbers::kUint8>, select_rows<numbers::kUint16>,
                      select_rows<numbers::kUint32>, select_rows<numbers::kUint64>}
        .at(std::countr_zero(bytes_of(from)));
  }
  if (node.kind == Node::Kind::kOperation && is_integer(from) && bytes_of(from) < 8) {
    return std::array{operation_in<numbers::kUint8>(node.index, operations::All()),
                      operation_in<numbers::kUint16>(node.index, operations::All()),
                      operation_in<numbers::kUint32>(node.index, operations::All())}
        .at(std::countr_zero(bytes_of(from)));
  }
  switch (node.kind == Node::Kind::kWiden ? node.format : from) {
    case numbers::kFloat32:
      return function_in<numbers::kFloat32>(node, from);
    case numbers::kFloat64:
      return function_in<numbers::kFloat64>(node, from);
    case numbers::kInt64:
      return function_in<numbers::kInt64>(node, from);
    case numbers::kUint64:
      return function_in<numbers::kUint64>(node, from);
    default:
      return function_in<numbers::kExact>(node, from);
  }
}

}  // namespace permuted::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace permuted::vectors {

HWY_EXPORT(row_function_here);

RowFunction row_function(const Node& node, Format from) {
  return HWY_DYNAMIC_DISPATCH(row_function_here)(node, from);
}

}  // namespace permuted::vectors
#endif
