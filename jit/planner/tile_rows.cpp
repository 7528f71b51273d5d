#include "jit/planner/tile_rows.hpp"

namespace permuted {
namespace {

constexpr Int kAlignmentCap = 256;

}  // namespace

Int row_alignment(const ProblemClass& problem_class, const PerAxis<int>& whole,
                  const Window& window, Int unit_bytes, Int pointer_alignment,
                  Int AxisClass::*stride_multiple) {
  Int length_multiple = power_of_two_in(unit_bytes, kAlignmentCap);
  Int bits = pointer_alignment | (unit_bytes * window.step);
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    if (has_axis(window.axes, axis)) {
      length_multiple *= problem_class.axes[axis].extent_multiple;
    } else if (!has_axis(whole, axis)) {
      bits |= problem_class.axes[axis].*stride_multiple;
    }
  }
  return power_of_two_in(bits | length_multiple, kAlignmentCap);
}

PerAxis<int> only_in(const TileSide& side, const TileSide& other) {
  PerAxis<int> axes;
  for (const int axis : side.whole) {
    if (!has_axis(other.whole, axis)) axes.push_back(axis);
  }
  return axes;
}

TileRows rows_of(const ProblemClass& problem_class, const Choice& choice,
                 std::optional<Int> unit_bytes_with_gaps) {
  const TileSide& source = choice.source;
  const TileSide& destination = choice.destination;
  const Window& along_source = choice.shares_window ? destination.window : source.window;

  TileRows rows;
  rows.has_source_gaps = unit_bytes_with_gaps.has_value();
  rows.source_unit_bytes =
      unit_bytes_with_gaps.value_or(whole_elements(problem_class, source.whole) *
                                    problem_class.element_bytes * problem_class.source_step);
  rows.destination_unit_bytes =
      whole_elements(problem_class, destination.whole) * problem_class.destination_element_bytes;
  rows.source_row_bytes = rows.source_unit_bytes * along_source.size;
  rows.destination_row_bytes = rows.destination_unit_bytes * destination.window.size;
  rows.source_rows = whole_elements(problem_class, only_in(destination, source)) *
                     (choice.shares_window ? 1 : destination.window.size);
  rows.destination_rows =
      whole_elements(problem_class, only_in(source, destination)) * source.window.size;
  rows.tile_bytes = rows.destination_rows * rows.destination_row_bytes;

  rows.source_alignment =
      row_alignment(problem_class, source.whole, along_source, rows.source_unit_bytes,
                    problem_class.source_alignment, &AxisClass::source_stride_multiple);
  rows.destination_alignment = row_alignment(
      problem_class, destination.whole, destination.window, rows.destination_unit_bytes,
      problem_class.destination_alignment, &AxisClass::destination_stride_multiple);

  const Stages& stages = problem_class.stages;
  rows.realigns_source = rows.source_alignment < kChunkBytes;
  // A stepped, gapped or padded row may end outside the tensor.
  rows.clips_source = rows.realigns_source || problem_class.source_step > 1 ||
                      rows.has_source_gaps || (stages.masks > 0 && !stages.crops);
  if (choice.store_bytes > 0) rows.vector_bytes = choice.store_bytes;
  // A cropped row may end inside a chunk, which only the realigning store checks for.
  rows.realigns_destination =
      rows.destination_alignment < rows.vector_bytes || choice.boundary_bytes > 1 || stages.crops;
  const Int largest_shift = kChunkBytes - std::min(rows.source_alignment, kChunkBytes);
  rows.fetch_chunks = ceil_div(rows.source_row_bytes + largest_shift, kChunkBytes);
  const Int largest_lag = kSectorBytes - std::min(rows.destination_alignment, kSectorBytes);
  const Int step_bytes = rows.destination_unit_bytes * destination.window.step;
  rows.store_chunks = round_up(step_bytes + largest_lag, kSectorBytes) / kChunkBytes;
  return rows;
}

}  // namespace permuted
