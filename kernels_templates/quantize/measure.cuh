// The further passes of the recipes whose blocks are larger than a tile. They need no workspace:
//
//   a whole tensor   clear, measure into `maximum`, tiles
//   whole columns    clear, measure into the scales' own memory, tiles, finish those into scales
#pragma once

#include "quantize/quantize.cuh"

namespace permuted::device {

// Calls visit(scale) for this thread's line of each output.
template <class Plan, class Visit>
PERMUTED_INLINE void for_own_lines(const Arguments& arguments, Visit visit) {
  const TileIndex index(arguments.grid, static_cast<U32>(get_group_id(0)));
  const I64 line = I64{index.across} * Plan::kThreads + thread_of<Plan>();
  if (Plan::kAcross != Access::kNone && line < arguments.across.scales.lines)
    visit(*scale_of_line(index, arguments.across.scales, line));
  if (line < arguments.down.scales.lines) visit(*scale_of_line(index, arguments.down.scales, line));
}

template <class Plan>
PERMUTED_INLINE void run_clear(const Arguments& arguments) {
  if constexpr (Plan::kReach == Reach::kLine) {
    for_own_lines<Plan>(arguments, [](U32& scale) { scale = 0; });
  } else if (thread_of<Plan>() == 0) {
    *arguments.maximum = 0;
    if (Plan::kIsGiven)
      store_tensors_scale<Plan>(arguments, quantizing::given_scaling(given_number(arguments)).code);
  }
}

template <class Plan>
PERMUTED_INLINE void run_finish(const Arguments& arguments) {
  for_own_lines<Plan>(arguments, [](U32& scale) { scale = scaling_of<Plan>(scale).code; });
}

// It goes backwards, so that the next pass finds its first tiles in the cache.
template <class Plan>
PERMUTED_INLINE void run_measure(const Arguments& arguments) {
  const Tile<Plan> tile(arguments, static_cast<U32>(get_num_groups(0) - 1 - get_group_id(0)));
  const Patch<Plan> patch(arguments, tile.view_of(arguments.values, tile.row, tile.column),
                          tile.inside);
  if constexpr (Plan::kReach != Reach::kLine) {
    const U32 size = largest_in_block<Plan>(patch.largest());
    if (thread_of<Plan>() == 0) hardware::atomic_max(arguments.maximum, magnitude_of<Plan>(size));
  } else {
    const auto gather = [&](const quantizing::Scales& scales, I64 line, U32 size) {
      if (line < scales.lines)
        hardware::atomic_max(scale_of_line(tile, scales, line), magnitude_of<Plan>(size));
    };
    if constexpr (Plan::kAcross != Access::kNone) {
      using Maxima = RowMaxima<Plan, kLanesPerRow>;
      const Maxima maxima(patch);
      const I64 row = tile.row + first_row<Plan>() + Maxima::row_of(0);
      if (Maxima::is_first_with_row()) gather(arguments.across.scales, row, maxima.size(0));
    }
    for_each_column_maximum<Plan, kTileColumns>(patch, [&](U32 column, U32, U32 size) {
      gather(arguments.down.scales, tile.column + column, size);
    });
  }
}

}  // namespace permuted::device
