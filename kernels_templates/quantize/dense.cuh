// Where values, codes and scales are all dense, and no block crosses a row's end, rows do not
// matter. The host then gives the tensor as one matrix of 128 columns, with fewer than 2^32 rows.
#pragma once

#include "quantize/tile.cuh"

namespace permuted::device {

// This block's tile as a matrix of its own. Its strides are constants, so nearly all arithmetic on
// addresses folds away. A thread can then afford to move just one chunk, as the fastest copy does.
template <class Plan>
PERMUTED_INLINE Arguments own_dense_tile(const Arguments& all) {
  constexpr I64 kValueBytes = numbers::bytes_of(Plan::kFormat);
  constexpr I64 kValuesPitch = kTileColumns * kValueBytes;
  constexpr I64 kCodesPitch = kTileColumns * quantizing::bits_of_element(Plan::kElement) / 8;
  constexpr I64 kScaleBytes = quantizing::bytes_of_scale(Plan::kRule);
  constexpr I64 kBlocks = kTileColumns / Plan::kBlock;
  constexpr I64 kScalesPitch = kBlocks * kScaleBytes;
  const U32 row = static_cast<U32>(get_group_id(0)) * kTileRows<Plan>;

  Arguments tile{};
  tile.rows = smaller(static_cast<U32>(all.rows) - row, kTileRows<Plan>);
  tile.columns = kTileColumns;
  tile.values = {{all.values.start.pointer + row * kValuesPitch}, kValuesPitch, kValueBytes};
  tile.across.codes = {{all.across.codes.start.pointer + row * kCodesPitch}, kCodesPitch, 1};
  tile.across.scales = {{all.across.scales.start.pointer + row * kScalesPitch},
                        {kScalesPitch, 32 * kScalesPitch, 128 * kScalesPitch},
                        {kScaleBytes, 4 * kScaleBytes}};
  tile.across.scales.lines = tile.across.scales.padded_lines = tile.rows;
  tile.across.scales.blocks = tile.across.scales.padded_blocks = kBlocks;
  tile.tensor_scale = all.tensor_scale;
  tile.maximum = all.maximum;
  tile.given = all.given;
  tile.given_value = all.given_value;
  tile.grid.across.count = tile.grid.down.count = 1;
  return tile;
}

}  // namespace permuted::device
