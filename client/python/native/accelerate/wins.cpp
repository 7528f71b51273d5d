#include "wins.hpp"

#include "client/python/native/accelerate/operators/boxes.hpp"

namespace permuted::python {
namespace {

// On the host, PyTorch does all else about as fast as we do.
bool wins_on_host(const Piece& piece) {
  const auto* move = std::get_if<Permutation>(&piece.request);
  return move != nullptr && move->padded_shape.empty() && is_transpose(*move);
}

// PyTorch joins dense tensors in one launch, with wide accesses where their runs allow that.
bool is_joined_fast(const Piece& piece, Int element_bytes) {
  const auto& move = std::get<Permutation>(piece.request);
  const Permutation source{.shape = move.shape,
                           .source_strides = move.source_strides,
                           .destination_strides = move.source_strides};
  return run_of(source) == saturating_product(move.shape) && run_of(move) * element_bytes % 16 == 0;
}

}  // namespace

Outcome judge_speed(const Decision& decision, Int min_bytes) {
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
  const bool is_fast_cat = op == &kCat && std::ranges::all_of(pieces, [&](const Piece& piece) {
                             return is_joined_fast(piece, result.type->bytes);
                           });
  return is_wide_arithmetic || is_fast_cat ? Outcome::kAlreadyFast : Outcome::kTaken;
}

}  // namespace permuted::python
