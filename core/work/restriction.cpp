#include "core/work/restriction.hpp"

#include <numeric>

namespace permuted {
namespace {

std::vector<Int> listed(const PerAxis<Int>& list) { return {list.begin(), list.end()}; }

void place_sides(Permutation& permutation, const PerAxis<Int>& shape, const PerAxis<Int>& from,
                 const PerAxis<Int>& to) {
  permutation.shape = listed(shape);
  permutation.source_strides = listed(from);
  permutation.destination_strides = listed(to);
  permutation.axes.resize(shape.size());
  std::iota(permutation.axes.begin(), permutation.axes.end(), 0);
}

void restrict_to(Permutation& permutation, const PerAxis<Int>& shape,
                 const OperandStrides& strides) {
  place_sides(permutation, shape, strides[kSource], strides[kDestination]);
  permutation.pattern.clear();
  permutation.sizes.clear();
  permutation.padded_shape.clear();
  permutation.pages.reset();
  permutation.fill = 0;
  permutation.list_length = permutation.slots_per_page = permutation.max_blocks = 0;
  for (const OperandRow& row : kFactorRows) {
    Operand& factor = permutation.*row.factor;
    if (factor.dtype.empty()) continue;
    factor.shape = listed(shape);
    factor.strides = listed(strides[row.id]);
  }
}

void restrict_to(Evaluation& evaluation, const PerAxis<Int>& shape, const OperandStrides& strides) {
  evaluation.shape = listed(shape);
  evaluation.destination_strides = listed(strides[kDestination]);
  for_each_array(evaluation, [&](OperandId id, Evaluation::Input& input) {
    input.shape = listed(shape);
    input.strides = listed(strides[id]);
  });
}

bool has_layout(const Request& request) {
  const auto* permutation = std::get_if<Permutation>(&request);
  return permutation != nullptr &&
         !(permutation->source_layout.empty() && permutation->destination_layout.empty());
}

}  // namespace

bool can_restrict(const Request& request, const Work& work) {
  const Problem* problem = work.problem();
  return problem != nullptr && !has_layout(request) && problem->stages.masks == 0 &&
         !problem->stages.has_nibbles && !problem->stages.in_place;
}

Request restricted(Request request, const PerAxis<Int>& shape, const OperandStrides& strides) {
  if (auto* evaluation = std::get_if<Evaluation>(&request)) {
    restrict_to(*evaluation, shape, strides);
  } else {
    restrict_to(std::get<Permutation>(request), shape, strides);
  }
  return without_alignments(std::move(request));
}

Permutation plain_move(const DType& dtype, const PerAxis<Int>& shape, const PerAxis<Int>& from,
                       const PerAxis<Int>& to) {
  Permutation move{.dtype = std::string(dtype.name)};
  place_sides(move, shape, from, to);
  return move;
}

}  // namespace permuted
