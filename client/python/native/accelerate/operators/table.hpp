// The operators that accelerate() takes. Their kernels, their trials and their tallies all come
// from this table.
#pragma once

#include <tuple>

#include "arithmetic.hpp"
#include "moves.hpp"

namespace permuted::python {

// `Signature` is that of the overload which makes its results. The one in place has the same
// parameters, and the one with `out` has one more.
template <class Signature>
struct Row {
  const char* name;
  const Operator* op;
  std::array<const char*, 3> overloads;  // In the order of Writes. Null where we take none.
};

namespace parameters {

using Tensor = torch::Tensor;
using Tensors = std::tuple<Tensor, Tensor, Tensor>;
using T = const Tensor&;
using MaybeT = const torch::Optional<Tensor>&;
using S = const torch::Scalar&;
using MaybeS = const torch::Optional<torch::Scalar>&;
using List = const torch::TensorList&;
using Sizes = torch::IntArray;
using Scale = std::optional<double>;

// clang-format off
inline constexpr std::tuple kRows{
    Row<Tensor(T, T, bool)>{"copy_", &kCopy, {nullptr, "copy_"}},
    Row<Tensor(List, Int)>{"cat", &kCat, {"cat", nullptr, "cat.out"}},
    Row<Tensor(T, Sizes)>{"flip", &kFlip, {"flip"}},
    Row<Tensor(T, Sizes, Sizes)>{"roll", &kRoll, {"roll"}},
    Row<Tensor(T, Sizes, S)>{"constant_pad_nd", &kConstantPad, {"constant_pad_nd"}},
    Row<Tensor(T, Sizes, Scale)>{"upsample_nearest1d", &kUpsampleNearest, {"upsample_nearest1d"}},
    Row<Tensor(T, Sizes, Scale, Scale)>{"upsample_nearest2d", &kUpsampleNearest, {"upsample_nearest2d"}},
    Row<Tensor(T, Sizes, Scale, Scale, Scale)>{"upsample_nearest3d", &kUpsampleNearest, {"upsample_nearest3d"}},
    Row<Tensor(T, T, S)>{"add", &kAdd, {"add.Tensor", "add_.Tensor", "add.out"}},
    Row<Tensor(T, T, S)>{"sub", &kSub, {"sub.Tensor", "sub_.Tensor", "sub.out"}},
    Row<Tensor(T, T)>{"mul", &kMul, {"mul.Tensor", "mul_.Tensor", "mul.out"}},
    Row<Tensor(T, T)>{"div", &kDiv, {"div.Tensor", "div_.Tensor", "div.out"}},
    Row<Tensor(T)>{"neg", &kNeg, {"neg", "neg_", "neg.out"}},
    Row<Tensor(T, T, T, S)>{"addcmul", &kAddcmul, {"addcmul", "addcmul_", "addcmul.out"}},
    Row<Tensor(T, T, T)>{"where", &kWhere, {"where.self", nullptr, "where.self_out"}},
    Row<Tensor(T, T, S)>{"masked_fill", &kMaskedFill, {"masked_fill.Scalar", "masked_fill_.Scalar"}},
    Row<Tensor(T, MaybeS, MaybeS)>{"clamp", &kClamp, {"clamp", "clamp_", "clamp.out"}},
    Row<Tensor(T, S)>{"clamp_min", &kClampMin, {"clamp_min", "clamp_min_", "clamp_min.out"}},
    Row<Tensor(T, S)>{"clamp_max", &kClampMax, {"clamp_max", "clamp_max_", "clamp_max.out"}},
    Row<Tensor(T)>{"silu", &kSilu, {"silu", "silu_", "silu.out"}},
    Row<Tensor(T)>{"sigmoid", &kSigmoid, {"sigmoid", "sigmoid_", "sigmoid.out"}},
    Row<Tensor(T, std::string_view)>{"gelu", &kGelu, {"gelu", "gelu_", "gelu.out"}},
    Row<Tensors(T, MaybeT, MaybeT, MaybeT, MaybeT, bool, double, double)>{"native_batch_norm", &kBatchNorm, {"native_batch_norm"}},
};
// clang-format on

}  // namespace parameters

using parameters::kRows;

inline constexpr auto kOperatorNames =
    std::apply([](const auto&... rows) { return std::array{rows.name...}; }, kRows);
constexpr std::size_t kFormCount = 3 * kOperatorNames.size();

}  // namespace permuted::python
