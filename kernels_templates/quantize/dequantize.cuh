// Multiplies the codes of the `across` output by their scales, and writes the wide values.
#pragma once

#include "quantize/writer.cuh"

namespace permuted::device {

template <class Plan>
class Dequantizer {
  static constexpr U32 kBits = quantizing::bits_of_element(Plan::kElement);
  static constexpr U32 kRunBytes = kRun * kBits / 8;
  static constexpr bool kHasBlocks =
      Plan::kReach == Reach::kBlock || Plan::kReach == Reach::kSquare;

 public:
  PERMUTED_INLINE explicit Dequantizer(const Arguments& arguments)
      : arguments_(arguments), tile_(arguments, static_cast<U32>(get_group_id(0))) {}

  PERMUTED_INLINE void run() const {
    const TileView codes =
        tile_.view_of(arguments_.across.codes, tile_.row, tile_.column * kBits / 8);
    const auto line_shift = static_cast<U32>(arguments_.across.scales.line_shift);
    const TileScales<Plan> scales(
        tile_, arguments_.across.scales, tile_.row >> line_shift,
        kHasBlocks ? I64{tile_.across} * (kTileColumns / Plan::kBlock) : 0);
    const U32 block = kHasBlocks ? first_column<Plan>() / Plan::kBlock : 0;
    const I64 step = Plan::kAcross == Access::kAligned ? 1 : codes.column_stride;
    Bits<kRunBytes> runs[Plan::kRows];
    U32 scale_codes[Plan::kRows];
    const auto load = [&](U32 i, bool is_inside, const Byte* address) {
      const U32 row = first_row<Plan>() + i;
      runs[i] = is_inside ? load_run(address, step, row) : Bits<kRunBytes>{};
      scale_codes[i] = is_inside ? scales.load(row >> line_shift, block) : 0;
    };
    for_each_run<Plan>(codes, tile_.inside, first_column<Plan>() * kBits / 8 * step, load);
    const float tensor_scale =
        Plan::kRule == Rule::kTwoLevel ? numbers::same_bits<float>(*arguments_.tensor_scale) : 1;
    write_tile<Plan, AsValues<Plan::kFormat>, Plan::kValues>(
        tile_.view_of(arguments_.values, tile_.row, tile_.column), tile_.inside,
        [&](U32 row, U32 column) {
          const numbers::Pair pair = quantizing::decode_elements<hardware::Math, Plan::kElement>(
              element_of<kBits / 4>(runs[row], column / 2).word[0]);
          return quantizing::dequantized<hardware::Math>(
              Plan::kFormat, column % 2 == 0 ? pair.low : pair.high,
              quantizing::value_of_scale<hardware::Math>(Plan::kRule, scale_codes[row],
                                                         tensor_scale));
        });
  }

 private:
  PERMUTED_INLINE Bits<kRunBytes> load_run(const Byte* start, I64 step, U32 row) const {
    if constexpr (Plan::kAcross == Access::kAligned) return load_global<kRunBytes>(start);
    const U32 left = tile_.inside.columns_in(row) - first_column<Plan>();
    return pack<1, kRunBytes>(
        [&](U32 i) { return 8 * i < left * kBits ? load_global<1>(start + i * step) : Bits<1>{}; });
  }

  const Arguments& arguments_;
  const Tile<Plan> tile_;
};

template <class Plan>
PERMUTED_INLINE void run_dequantize(const Arguments& arguments) {
  Dequantizer<Plan>(arguments).run();
}

}  // namespace permuted::device
