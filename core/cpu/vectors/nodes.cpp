// Most loops here are the kernels' own scalar code, which the compiler vectorises for each
// instruction set. So their bits cannot drift from the GPU's.
#include <cmath>
#include <cstring>

#include "core/cpu/vectors/vectors.hpp"
#include "expression/operations.cuh"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/vectors/nodes.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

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

template <class Operation, Format kFormat>
constexpr RowFunction row_function_of() {
  if constexpr ((Operation::kTakes & operations::domain_of(kFormat)) == 0) {
    return nullptr;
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
