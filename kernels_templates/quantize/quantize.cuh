// Quantises a tile along its rows, its columns or both, from one read. Maxima start in the
// registers that hold a patch: rows join through shuffles, and columns through shared memory.
#pragma once

#include "quantize/patch.cuh"
#include "quantize/writer.cuh"

namespace permuted::device {

PERMUTED_INLINE float given_number(const Arguments& arguments) {
  return arguments.given != nullptr ? *arguments.given : arguments.given_value;
}

template <class Plan>
PERMUTED_INLINE U32 magnitude_of(U32 size) {
  return quantizing::magnitude_of<hardware::Math, Plan::kFormat>(size);
}

template <class Plan>
PERMUTED_INLINE Scaling scaling_of(U32 magnitude, float tensor_scale = 1) {
  return quantizing::scaling_for<hardware::Math>(Plan::kRule, Plan::kElement, magnitude,
                                                 tensor_scale);
}

// Where a whole line shares a scale, earlier passes gather its maximum in the scale's place.
PERMUTED_INLINE U32* scale_of_line(const TileIndex& tile, const quantizing::Scales& scales,
                                   I64 line) {
  return reinterpret_cast<U32*>(tile.start_of(scales.start) + scales.offset_of(line, 0));
}

template <class Plan>
PERMUTED_INLINE void store_tensors_scale(const Arguments& arguments, U32 code) {
  if (Plan::kAcross != Access::kNone)
    store_global(arguments.across.scales.start.pointer, Bits<4>{{code}});
  if (Plan::kDown != Access::kNone)
    store_global(arguments.down.scales.start.pointer, Bits<4>{{code}});
}

template <class Plan>
class Quantizer {
  static constexpr bool kHasAcross = Plan::kAcross != Access::kNone;
  static constexpr bool kHasDown = Plan::kDown != Access::kNone;
  static constexpr U32 kCodesPerByte = 8 / quantizing::bits_of_element(Plan::kElement);
  using Codes = AsCodes<Plan::kElement>;

  static_assert((!kHasDown && Plan::kReach != Reach::kSquare) ||
                    kTileRows<Plan> % kTileColumns == 0,
                "a tile holds whole blocks of its columns");

 public:
  PERMUTED_INLINE explicit Quantizer(const Arguments& arguments)
      : arguments_(arguments),
        tile_(arguments, static_cast<U32>(get_group_id(0))),
        patch_(arguments, tile_.view_of(arguments.values, tile_.row, tile_.column), tile_.inside),
        across_codes_(kHasAcross ? tile_.view_of(arguments.across.codes, tile_.row,
                                                 tile_.column / kCodesPerByte)
                                 : TileView{}) {}

  PERMUTED_INLINE void run() const {
    if constexpr (Plan::kPrefetchesEdges) prefetch_shared_sectors();
    if constexpr (Plan::kReach == Reach::kBlock) {
      prefetch_scales();
      const float tensor_scale = find_tensor_scale();
      if constexpr (kHasAcross) quantize_blocks_across(tensor_scale);
      if constexpr (kHasDown) quantize_blocks_down(tensor_scale);
    } else if constexpr (Plan::kReach == Reach::kLine) {
      quantize_measured_lines();
    } else if constexpr (Plan::kReach == Reach::kSquare) {
      write_with_one_factor(scale_square());
    } else {
      write_with_one_factor(scale_tensor());
    }
  }

 private:
  static PERMUTED_INLINE bool is_first_thread() {
    return get_group_id(0) == 0 && thread_of<Plan>() == 0;
  }

  PERMUTED_INLINE void write_with_one_factor(float factor) const {
    if constexpr (kHasAcross) write_across([&](U32) { return factor; });
    if constexpr (kHasDown) write_down([&](U32) { return factor; });
  }

  template <class FactorOf>
  PERMUTED_INLINE void write_across(FactorOf factor_of_row) const {
    write_tile<Plan, Codes, Plan::kAcross>(across_codes_, tile_.inside, [&](U32 row, U32 column) {
      return hardware::Math::multiply(patch_.at(row, column), factor_of_row(row));
    });
  }

  template <class FactorOf>
  PERMUTED_INLINE void write_down(FactorOf factor_of_column) const {
    const Patch<Plan> patch = patch_.afresh();
    write_tile<Plan, Codes, Plan::kDown>(down_codes(), tile_.inside, [&](U32 row, U32 column) {
      return hardware::Math::multiply(patch.at(row, column), factor_of_column(column));
    });
  }

  PERMUTED_INLINE TileView down_codes() const {
    return tile_.view_of(arguments_.down.codes, tile_.row / kCodesPerByte, tile_.column);
  }
  PERMUTED_INLINE TileScales<Plan> across_scales() const {
    return {tile_, arguments_.across.scales, tile_.row,
            I64{tile_.across} * (kTileColumns / Plan::kBlock)};
  }
  PERMUTED_INLINE TileScales<Plan> down_scales() const {
    return {tile_, arguments_.down.scales, tile_.column,
            I64{tile_.down} * (kTileRows<Plan> / Plan::kBlock)};
  }

  PERMUTED_INLINE void prefetch_scales() const {
    const U32 thread = thread_of<Plan>();
    if (kHasAcross && thread < kTileRows<Plan>) across_scales().prefetch(thread);
    if (kHasDown && thread >= kTileRows<Plan> && thread < kTileRows<Plan> + kTileColumns)
      down_scales().prefetch(thread - kTileRows<Plan>);
  }

  // With an odd count of rows, a column's first sector has codes of the tile above too.
  PERMUTED_INLINE void prefetch_shared_sectors() const {
    if (thread_of<Plan>() >= tile_.inside.columns || tile_.inside.rows == 0) return;
    const TileView codes = down_codes();
    const Byte* start = codes.corner + thread_of<Plan>() * codes.column_stride;
    if (bytes_past_aligned<kSectorBytes>(reinterpret_cast<U64>(start)) != 0)
      hardware::prefetch_written(start);
  }

  PERMUTED_INLINE float find_tensor_scale() const {
    if constexpr (Plan::kRule != Rule::kTwoLevel) return 1;
    const float scale = quantizing::tensor_scale_for(
        Plan::kIsGiven ? given_number(arguments_) : numbers::same_bits<float>(*arguments_.maximum));
    if (is_first_thread()) *arguments_.tensor_scale = numbers::same_bits<U32>(scale);
    return scale;
  }

  // Division is dear, so each scale is worked out by one lane.
  PERMUTED_INLINE void quantize_blocks_across(float tensor_scale) const {
    using Maxima = RowMaxima<Plan, Plan::kBlock / kRun>;
    const TileScales<Plan> scales = across_scales();
    const Maxima maxima(patch_);
    float own_factors[Maxima::kOwnRows];
    PERMUTED_UNROLL
    for (U32 own = 0; own < Maxima::kOwnRows; ++own) {
      const Scaling scaling = scaling_of<Plan>(magnitude_of<Plan>(maxima.size(own)), tensor_scale);
      own_factors[own] = scaling.factor;
      if (Maxima::is_first_with_row()) {
        scales.store(first_row<Plan>() + Maxima::row_of(own), first_column<Plan>() / Plan::kBlock,
                     scaling.code);
      }
    }
    float factors[Plan::kRows];
    PERMUTED_UNROLL
    for (U32 row = 0; row < Plan::kRows; ++row) factors[row] = Maxima::from_owner(own_factors, row);
    write_across([&](U32 row) { return factors[row]; });
  }

  PERMUTED_INLINE void quantize_blocks_down(float tensor_scale) const {
    constexpr U32 kBlocks = kTileRows<Plan> / Plan::kBlock;
    __shared__ Chunk shared_factors[kBlocks][kTileColumns / 4];
    const TileScales<Plan> scales = down_scales();
    for_each_column_maximum<Plan, Plan::kBlock>(patch_, [&](U32 column, U32 block, U32 size) {
      const Scaling scaling = scaling_of<Plan>(magnitude_of<Plan>(size), tensor_scale);
      shared_factors[block][column / 4].word[column % 4] = numbers::same_bits<U32>(scaling.factor);
      scales.store(column, block, scaling.code);
    });
    barrier();
    const Chunk* own = &shared_factors[first_row<Plan>() / Plan::kBlock][first_column<Plan>() / 4];
    const Chunk factors[] = {own[0], own[1]};
    write_down([&](U32 column) {
      return numbers::same_bits<float>(factors[column / 4].word[column % 4]);
    });
  }

  PERMUTED_INLINE void quantize_measured_lines() const {
    const auto factor_of = [&](const quantizing::Scales& scales, I64 line) {
      return scaling_of<Plan>(line < scales.lines ? *scale_of_line(tile_, scales, line) : 0).factor;
    };
    constexpr U32 kRows = kTileRows<Plan>;
    static_assert(Plan::kThreads >= kRows + kTileColumns, "a thread for each row and each column");
    __shared__ float factors[kRows + kTileColumns];
    const U32 line = thread_of<Plan>();
    if (line < kRows) {
      if (kHasAcross) factors[line] = factor_of(arguments_.across.scales, tile_.row + line);
    } else if (line < kRows + kTileColumns) {
      factors[line] = factor_of(arguments_.down.scales, tile_.column + (line - kRows));
    }
    barrier();
    if constexpr (kHasAcross)
      write_across([&](U32 row) { return factors[first_row<Plan>() + row]; });
    write_down([&](U32 column) { return factors[kRows + first_column<Plan>() + column]; });
  }

  // These two store the scale, and return the factor.
  PERMUTED_INLINE float scale_square() const {
    constexpr U32 kSquares = kTileRows<Plan> / kTileColumns;
    constexpr U32 kSquareThreads = Plan::kThreads / kSquares;
    const I64 down = I64{tile_.down} * kSquares + thread_of<Plan>() / kSquareThreads;
    const U32 thread = thread_of<Plan>() % kSquareThreads;
    const Scaling scaling = scaling_of<Plan>(
        magnitude_of<Plan>(largest_in_block<Plan, kSquareThreads>(patch_.largest())));
    const auto store = [&](const quantizing::Scales& scales, I64 first_line, I64 block) {
      if (thread >= kTileColumns >> static_cast<U32>(scales.line_shift)) return;
      TileScales<Plan>(tile_, scales, first_line >> scales.line_shift, block)
          .store(thread, 0, scaling.code);
    };
    if (kHasAcross) store(arguments_.across.scales, down * kTileColumns, tile_.across);
    if (kHasDown) store(arguments_.down.scales, tile_.column, down);
    return scaling.factor;
  }

  PERMUTED_INLINE float scale_tensor() const {
    if constexpr (!Plan::kIsGiven) {
      const Scaling scaling = scaling_of<Plan>(*arguments_.maximum);
      if (is_first_thread()) store_tensors_scale<Plan>(arguments_, scaling.code);
      return scaling.factor;
    }
    // The pass before has stored the given scale.
    const U32 magnitude = magnitude_of<Plan>(largest_in_block<Plan>(patch_.largest()));
    if (thread_of<Plan>() == 0) {
      hardware::atomic_max(arguments_.maximum, magnitude);
      if (magnitude >= numbers::kFloatInfinity)
        store_tensors_scale<Plan>(arguments_, numbers::kFloatNan);
    }
    return quantizing::given_scaling(given_number(arguments_)).factor;
  }

  const Arguments& arguments_;
  const Tile<Plan> tile_;
  const Patch<Plan> patch_;
  const TileView across_codes_;  // It is worked out while the patch is on its way.
};

template <class Plan>
PERMUTED_INLINE void run_tiles(const Arguments& arguments) {
  Quantizer<Plan>(arguments).run();
}

// One scale for a row, from one read. A block folds its row into a tile, 128 elements to a line. A
// row that is too long for that is read twice, and the second read finds it in the cache.
template <class Plan>
PERMUTED_INLINE void run_rows(const Arguments& arguments) {
  constexpr U32 kHeld = kTileRows<Plan> * kTileColumns;
  const TileIndex index(arguments.grid, static_cast<U32>(get_group_id(0)));
  const auto folded = [&](const quantizing::Matrix& matrix, I64 start) {
    TileView view = index.view_of(matrix, index.down, start);
    view.row_stride = kTileColumns * view.column_stride;
    return view;
  };
  const auto inside_from = [&](I64 start) {
    const U32 count = count_inside(arguments.columns, start, kHeld);
    return Inside{ceil_div(count, kTileColumns), kTileColumns, (count - 1) % kTileColumns + 1};
  };
  const auto load = [&](I64 start) {
    return Patch<Plan>(arguments, folded(arguments.values, start), inside_from(start));
  };

  I64 start = 0;
  U32 size = 0;
  Patch<Plan> patch = load(start);
  for (; size = larger(size, patch.largest()), start + kHeld < arguments.columns;
       patch = load(start))
    start += kHeld;
  const Scaling scaling = scaling_of<Plan>(magnitude_of<Plan>(largest_in_block<Plan>(size)));
  if (thread_of<Plan>() == 0)
    *scale_of_line(index, arguments.across.scales, index.down) = scaling.code;
  while (true) {
    write_tile<Plan, AsCodes<Plan::kElement>, Plan::kAcross>(
        folded(arguments.across.codes, start), inside_from(start), [&](U32 row, U32 column) {
          return hardware::Math::multiply(patch.at(row, column), scaling.factor);
        });
    if (start == 0) return;
    patch = load(start -= kHeld);
    barrier();
  }
}

}  // namespace permuted::device
