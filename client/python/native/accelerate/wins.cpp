#include "wins.hpp"

#include "client/python/native/accelerate/operators/boxes.hpp"

namespace permuted::python {
namespace {

// On the host, PyTorch does all else about as fast as we do.
bool wins_on_host(const Piece& piece) {
  const auto* move = std::get_if<Permutation>(&piece.request);
  return move != nullptr && move->padded_shape.empty() && is_transpose(*move);
}

}  // namespace

Outcome judge_speed(const Decision& decision, const Call& call, Int min_bytes) {
  if (call.is_transfer()) return Outcome::kTaken;
  const Pieces& pieces = decision.pieces;
  const View& result = decision.results[0];
  const Operator* op = decision.form->op;
  // PyTorch too takes three launches for a batch norm.
  if (op != &kBatchNorm && bytes_of(result) / std::ssize(pieces) < min_bytes)
    return pieces.size() == 1 ? Outcome::kSmall : Outcome::kManyPieces;
  if (result.device == torch::kHost)
    return std::ranges::all_of(pieces, wins_on_host) ? Outcome::kTaken : Outcome::kAlreadyFast;
  // PyTorch's strided kernels take an element at a time, which is enough if that is wide.
  const bool is_wide_arithmetic =
      std::holds_alternative<Evaluation>(pieces[0].request) && result.type->bytes >= 8;
  return is_wide_arithmetic ? Outcome::kAlreadyFast : Outcome::kTaken;
}

// The driver stages a dense tensor itself, about as fast as two of our threads. For any other,
// PyTorch first makes a dense copy on the host.
bool has_threads_to_win(const Call& call, int threads) {
  const View& on_gpu = call.on_device();
  const View& on_host = call.arrays[&on_gpu == call.arrays.data() ? 1 : 0];
  const bool is_sent_as_it_lies = on_host.span_bytes() <= bytes_of(on_host) &&
                                  (on_host.strides == on_gpu.strides ||
                                   on_host.strides == dense_strides(span_of(on_host.shape)));
  return threads > 2 || !is_sent_as_it_lies;
}

}  // namespace permuted::python
