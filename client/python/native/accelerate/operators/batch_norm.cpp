// native_batch_norm with running statistics, which PyTorch calls where cuDNN will not do.
#include "arithmetic.hpp"
#include "formula.hpp"
#include "glances.hpp"

namespace permuted::python {
namespace {

enum BatchNormArgument : std::uint8_t {
  kInput,
  kWeight,
  kShift,
  kMean,
  kVariance,
  kIsTraining,
  kEpsilon = 7
};

Glance glance_at_batch_norm(const Form& form, torch::Raws raws, Int min_bytes) {
  const Glance glance = glance_at_input(form, raws, min_bytes);
  const bool reduces = glance.outcome == Outcome::kTaken && std::get<bool>(raws[kIsTraining]);
  return {reduces ? Outcome::kIrregular : glance.outcome, glance.bytes};
}

// The axes are given from the innermost on.
bool is_dense_in(const View& view, const Ints& order) {
  Int stride = 1;
  for (const Int axis : order) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return true;
}

// For any other, PyTorch multiplies in another order.
bool has_usual_layout(const View& input) {
  Ints c_order;
  for (auto axis = std::ssize(input.shape); axis-- > 0;) c_order.push_back(axis);
  return elements_of(input) < std::numeric_limits<std::int32_t>::max() &&
         (is_dense_in(input, c_order) ||
          (input.shape.size() == 4 && is_dense_in(input, {1, 3, 2, 0})));
}

// On a GPU it also returns the mean and the reciprocal of the deviation.
std::optional<Outline> outline_of_batch_norm(const Call& call) {
  const View& input = call.arrays[0];
  if (input.shape.size() < 2 || !has_usual_layout(input) || call.array(kMean) == nullptr ||
      call.array(kVariance) == nullptr)
    return std::nullopt;
  const Ints channels{input.shape[1]};
  for (std::size_t i = 1; i < call.arrays.size(); ++i) {
    if (call.arrays[i].shape != channels || !is_dense_in(call.arrays[i], {0})) return std::nullopt;
  }
  const Ints saved = call.device() == torch::kHost ? Ints{0} : channels;
  return Outline{{input.shape, saved, saved}};
}

Pieces cut_batch_norm(const Call& call, const Views& results) {
  const auto is_narrow_float = [](const View& view) {
    return view.type->kind == ElementType::kFloat && view.type->bytes <= 4;
  };
  const std::optional<Number> epsilon =
      as_number_of(torch::type_named("float32"), *call.number(kEpsilon));
  if (!epsilon || !std::ranges::all_of(call.arrays, is_narrow_float)) return {};
  // An absent one stands for this number.
  const auto add = [&](Piece& piece, char name, std::size_t argument, std::size_t rank,
                       double otherwise = 0) {
    if (call.array(argument) == nullptr) return add_number(piece, name, {otherwise});
    View along_channels = *call.array(argument);
    along_channels.shape.resize(rank, 1);
    along_channels.strides.resize(rank, 0);
    add_array(piece, name, along_channels, std::get<Arrays>(call.arguments[argument]).first);
  };
  const std::size_t first_result = call.arrays.size();
  const std::size_t rank = results[0].shape.size() - 1;
  Pieces pieces = only(piece_for("fma(w * (x - m), rsqrt(v + e), b)", results[0], first_result));
  add_array(pieces[0], 'x', call.arrays[0], 0);
  add(pieces[0], 'w', kWeight, rank, 1);
  add(pieces[0], 'm', kMean, rank);
  add(pieces[0], 'v', kVariance, rank);
  add(pieces[0], 'b', kShift, rank);
  add_number(pieces[0], 'e', *epsilon);
  if (elements_of(results[1]) == 0) return pieces;

  add(pieces.emplace_back(piece_for("m", results[1], first_result + 1)), 'm', kMean, 1);
  add(pieces.emplace_back(piece_for("rsqrt(v + e)", results[2], first_result + 2)), 'v', kVariance,
      1);
  add_number(pieces.back(), 'e', *epsilon);
  return pieces;
}

// PyTorch has a kernel for each of the two layouts.
Samples samples_of_batch_norm(const Call& real, const Views& results) {
  const Ints shape{2, 256, 16, 16};
  Samples samples;
  for (const Ints& strides : {dense_strides(span_of(shape)), Ints{kSampleBlock, 1, 4096, 256}}) {
    Call call = real;
    for (View& view : call.arrays) view = sample_like(view, {shape[1]});
    call.arrays[0].shape = shape;
    call.arrays[0].strides = strides;
    samples.push_back(sample_of(std::move(call), results));
    if (std::optional<Sample> wide = widened(samples.back())) samples.push_back(*std::move(wide));
  }
  return samples;
}

}  // namespace

const Operator kBatchNorm{glance_at_batch_norm, outline_of_batch_norm, cut_batch_norm,
                          samples_of_batch_norm};

}  // namespace permuted::python
