// Multiplies the codes of the `across` output by their scales, and writes the wide values.
#pragma once

#include "quantize/writer.cuh"

namespace permuted::device {

template <class Plan>
class Dequantizer {
  static constexpr U32 kBits = quantizing::bits_of_element(Plan::kElement);
  static constexpr U32 kRunBytes = kRun * kBits / 8;

 public:
  PERMUTED_INLINE explicit Dequantizer(const Arguments& arguments)
      : arguments_(arguments), tile_(arguments, static_cast<U32>(get_group_id(0))) {}

  PERMUTED_INLINE void run() const {
    const TileView codes =
        tile_.view_of(arguments_.across.codes, tile_.row, tile_.column * kBits / 8);
    const Byte* scales_start = tile_.start_of(arguments_.across.scales.start);
    Bits<kRunBytes> runs[Plan::kRows];
    U32 scale_codes[Plan::kRows];
    PERMUTED_UNROLL
    for (U32 i = 0; i < Plan::kRows; ++i) {
      const U32 row = first_row<Plan>() + i;
      const U32 left =
          larger(tile_.inside.columns_in(row), first_column<Plan>()) - first_column<Plan>();
      runs[i] = load_run(codes, row, left);
      scale_codes[i] = left > 0 ? load_scale(scales_start, row) : 0;
    }
    const float tensor_scale =
        Plan::kRule == Rule::kTwoLevel ? numbers::same_bits<float>(*arguments_.tensor_scale) : 1;
    write_tile<Plan, AsValues<Plan::kFormat>, Plan::kValues>(
        tile_.view_of(arguments_.values, tile_.row, tile_.column), tile_.inside,
        [&](U32 row, U32 column) {
          const numbers::Pair pair = quantizing::decode_elements<hardware::Math, Plan::kElement>(
              element_of<kBits / 4>(runs[row], column / 2).word[0]);
          return hardware::Math::multiply(column % 2 == 0 ? pair.low : pair.high,
                                          quantizing::value_of_scale<hardware::Math>(
                                              Plan::kRule, scale_codes[row], tensor_scale));
        });
  }

 private:
  // `left` elements of the row lie from this thread's run on.
  static PERMUTED_INLINE Bits<kRunBytes> load_run(const TileView& codes, U32 row, U32 left) {
    const Byte* start = codes.corner + row * codes.row_stride;
    const U32 first = first_column<Plan>() * kBits / 8;
    if constexpr (Plan::kAcross == Access::kAligned)
      return left > 0 ? load_global<kRunBytes>(start + first) : Bits<kRunBytes>{};
    return pack<1, kRunBytes>([&](U32 i) {
      return 8 * i < left * kBits ? load_global<1>(start + (first + i) * codes.column_stride)
                                  : Bits<1>{};
    });
  }

  PERMUTED_INLINE U32 load_scale(const Byte* start, U32 row) const {
    const quantizing::Scales& scales = arguments_.across.scales;
    const bool has_blocks = Plan::kReach == Reach::kBlock || Plan::kReach == Reach::kSquare;
    const I64 block =
        I64{tile_.across} * (kTileColumns / Plan::kBlock) + first_column<Plan>() / Plan::kBlock;
    const I64 offset =
        scales.offset_of((tile_.row + row) >> scales.line_shift, has_blocks ? block : 0);
    return reinterpret_cast<const Bits<quantizing::bytes_of_scale(Plan::kRule)>*>(start + offset)
        ->word[0];
  }

  const Arguments& arguments_;
  const Tile<Plan> tile_;
};

template <class Plan>
PERMUTED_INLINE void run_dequantize(const Arguments& arguments) {
  Dequantizer<Plan>(arguments).run();
}

}  // namespace permuted::device
