#include "boxes.hpp"

#include <numeric>

#include "client/api/for_python.hpp"

namespace permuted::python {
namespace {

// A piece of this size repays a launch of its own.
constexpr Int kLargePieceElements = Int{1} << 19;

// PyTorch widens a bfloat16 by a shift, which keeps a NaN's payload, and our cast does not. A
// product of integers does the same, but is worked out in doubles, which are slow on many GPUs.
void describe_cast(const View& from, const View& to, Permutation& move) {
  const bool shifts = from.type->name == "bfloat16" && to.type->name == "float32" &&
                      from.device != torch::kHost && for_python::has_fast_doubles(from.device);
  move.dtype = shifts ? "uint16" : from.type->name;
  move.destination_dtype = shifts ? "uint32" : from.type == to.type ? "" : to.type->name;
  if (shifts) move.scale.value = 1 << 16;
}

void add_to_list(Piece& list, const Piece& piece) {
  auto& whole = std::get<Permutation>(list.request);
  const auto& move = std::get<Permutation>(piece.request);
  list.sources.push_back(piece.sources[0]);
  list.destinations.push_back(piece.destinations[0]);
  whole.list_length = std::ssize(list.sources);
  whole.source_alignment = std::min(whole.source_alignment, move.source_alignment);
  whole.destination_alignment = std::min(whole.destination_alignment, move.destination_alignment);
}

}  // namespace

Piece piece_of(const Box& box, const Call& call, std::size_t input, const View& result) {
  const View& source = call.arrays[input];
  const Piece::Place from{input, box.source.offset * source.type->bytes};
  const Piece::Place to{call.arrays.size(), box.destination.offset * result.type->bytes};
  Piece piece{Permutation(), {from}, {to}};
  auto& move = std::get<Permutation>(piece.request);
  move.shape.assign(box.shape.begin(), box.shape.end());
  move.axes.resize(box.shape.size());
  std::iota(move.axes.begin(), move.axes.end(), 0);
  move.source_strides.assign(box.source.strides.begin(), box.source.strides.end());
  move.destination_strides.assign(box.destination.strides.begin(), box.destination.strides.end());
  move.source_alignment = alignment_at(source, from.offset);
  move.destination_alignment = alignment_at(result, to.offset);
  describe_cast(source, result, move);
  return piece;
}

Pieces in_lists(Pieces pieces) {
  Pieces launches;
  launches.reserve(pieces.size());
  for (Piece& piece : pieces) {
    const auto& move = std::get<Permutation>(piece.request);
    const auto list = std::ranges::find_if(launches, [&](const Piece& each) {
      const auto& other = std::get<Permutation>(each.request);
      return other.shape == move.shape && other.source_strides == move.source_strides;
    });
    if (list != launches.end() && saturating_product(move.shape) < kLargePieceElements) {
      add_to_list(*list, piece);
    } else {
      launches.push_back(std::move(piece));
    }
  }
  return launches;
}

bool is_transpose(const Permutation& move) {
  bool source_has_run = false;
  bool destination_has_run = false;
  for (std::size_t i = 0; i < move.shape.size(); ++i) {
    if (move.shape[i] <= 1) continue;
    if (move.source_strides[i] == 1 && move.destination_strides[i] == 1) return false;
    source_has_run |= move.source_strides[i] == 1;
    destination_has_run |= move.destination_strides[i] == 1;
  }
  return source_has_run && destination_has_run;
}

}  // namespace permuted::python
