#include "server/plan/tile_rows.hpp"

namespace permuted {
namespace {

constexpr Int kAlignmentCap = 256;

Int row_alignment(const ProblemClass& facts, const PerAxis<int>& whole, const Window& window,
                  Int unit_bytes, Int pointer_alignment, Int AxisClass::*stride_multiple) {
  Int length_multiple = power_of_two_in(unit_bytes, kAlignmentCap);
  Int bits = pointer_alignment | (unit_bytes * window.step);
  for (int axis = 0; axis < std::ssize(facts.axes); ++axis) {
    if (has_axis(window.axes, axis)) {
      length_multiple *= facts.axes[axis].extent_multiple;
    } else if (!has_axis(whole, axis)) {
      bits |= facts.axes[axis].*stride_multiple;
    }
  }
  return power_of_two_in(bits | length_multiple, kAlignmentCap);
}

// TMA needs no realigning, and takes a row as one unit.
TileRows rows_of_box(const ProblemClass& facts, const PerAxis<Int>& box) {
  TileRows rows{.tile_bytes = saturating_product(box) * facts.element_bytes};
  const int across = facts.source_chain[0];
  rows.source_unit_bytes = rows.source_row_bytes = box[across] * facts.element_bytes;
  rows.destination_unit_bytes = rows.destination_row_bytes = box[0] * facts.element_bytes;
  rows.source_rows = rows.tile_bytes / rows.source_row_bytes;
  rows.destination_rows = rows.tile_bytes / rows.destination_row_bytes;
  rows.source_alignment = row_alignment(facts, {across}, {}, rows.source_row_bytes,
                                        facts.source_alignment, &AxisClass::source_stride_multiple);
  rows.destination_alignment =
      row_alignment(facts, {0}, {}, rows.destination_row_bytes, facts.destination_alignment,
                    &AxisClass::destination_stride_multiple);
  return rows;
}

}  // namespace

PerAxis<int> only_in(const TileSide& side, const TileSide& other) {
  PerAxis<int> axes;
  for (const int axis : side.whole) {
    if (!has_axis(other.whole, axis)) axes.push_back(axis);
  }
  return axes;
}

TileRows rows_of(const ProblemClass& facts, const Choice& choice) {
  if (choice.strategy == Strategy::kTma) return rows_of_box(facts, choice.box);
  const TileSide& source = choice.source;
  const TileSide& destination = choice.destination;
  const Window& along_source = choice.shares_window ? destination.window : source.window;

  TileRows rows;
  rows.source_unit_bytes =
      whole_elements(facts, source.whole) * facts.element_bytes * facts.source_step;
  rows.destination_unit_bytes =
      whole_elements(facts, destination.whole) * facts.destination_element_bytes;
  rows.source_row_bytes = rows.source_unit_bytes * along_source.size;
  rows.destination_row_bytes = rows.destination_unit_bytes * destination.window.size;
  rows.source_rows = whole_elements(facts, only_in(destination, source)) *
                     (choice.shares_window ? 1 : destination.window.size);
  rows.destination_rows = whole_elements(facts, only_in(source, destination)) * source.window.size;
  rows.tile_bytes = rows.destination_rows * rows.destination_row_bytes;

  rows.source_alignment = row_alignment(facts, source.whole, along_source, rows.source_unit_bytes,
                                        facts.source_alignment, &AxisClass::source_stride_multiple);
  rows.destination_alignment =
      row_alignment(facts, destination.whole, destination.window, rows.destination_unit_bytes,
                    facts.destination_alignment, &AxisClass::destination_stride_multiple);

  // A stepped or padded row may end outside the tensor, and a cropped one inside a chunk. Only
  // realigning checks for those.
  const Stages& stages = facts.stages;
  rows.realigns_source = rows.source_alignment < kChunkBytes || facts.source_step > 1 ||
                         (stages.guards > 0 && !stages.crops);
  rows.realigns_destination =
      rows.destination_alignment < kChunkBytes || choice.boundary_bytes > 1 || stages.crops;
  const Int largest_shift = kChunkBytes - std::min(rows.source_alignment, kChunkBytes);
  rows.fetch_chunks = ceil_div(rows.source_row_bytes + largest_shift, kChunkBytes);
  const Int largest_lag = kSectorBytes - std::min(rows.destination_alignment, kSectorBytes);
  const Int step_bytes = rows.destination_unit_bytes * destination.window.step;
  rows.store_chunks = round_up(step_bytes + largest_lag, kSectorBytes) / kChunkBytes;
  return rows;
}

}  // namespace permuted
