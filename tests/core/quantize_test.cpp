#include <gmock/gmock.h>

#include <set>

#include "core/cpu/host_quantize.hpp"
#include "core/cpu/vectors/vectors.hpp"
#include "tests/support/cases/quantized.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

TEST(Quantization, TheCountOfTokensNeedsNoNewKernel) {
  for (const char* recipe :
       {"fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp4", "nvfp4"}) {
    for (const Direction direction : {Direction::kQuantize, Direction::kDequantize}) {
      for (const bool columns : {false, true}) {
        std::set<Variant> variants;
        for (Int tokens = 1; tokens < 300; ++tokens) {
          const Quantization quantization{recipe, "bf16", {tokens % 3 + 1, tokens, 7168},
                                          {},     true,   columns};
          variants.insert(test::QuantizeCase{quantization, direction}.variant());
        }
        EXPECT_EQ(variants.size(), 1) << recipe << " " << columns;
      }
    }
  }
}

TEST(Quantization, EachInstructionSetGivesTheSameBytes) {
  test::Random random(7);
  std::vector<test::QuantizeCase> cases(60);
  std::ranges::generate(cases, [&] { return test::random_quantize_case(random); });
  for (const test::QuantizeCase& each : cases) {
    test::QuantizeArena arena(each);
    const std::vector<std::byte> before(arena.memory().begin(), arena.memory().end());
    vectors::with_each_instruction_set([&] {
      std::ranges::copy(before, arena.memory().begin());
      run_on_host(each.problem(), arena.pointers(arena.memory().data()));
      EXPECT_EQ(arena.mismatch(), "") << each.text();
    });
  }
}

TEST(Quantization, TransposedValuesAreReadAlongTheirMemory) {
  const test::QuantizeCase transposed{{"mxfp8", "bf16", {256, 512}, {1, 256}}};
  EXPECT_EQ(transposed.variant().values, quantizing::Access::kAligned);
  EXPECT_EQ(transposed.variant().down, quantizing::Access::kTurned);
}

Int blocks_of_pass(const test::QuantizeCase& each, Pass pass) {
  const QuantizeForm form(each.problem());
  for (const Launch& launch : bind_passes(form)) {
    if (form.variant.passes()[launch.entry] == pass) return launch.blocks;
  }
  return 0;
}

TEST(Quantization, ManySmallMatricesFillTilesAsOne) {
  const test::QuantizeCase decoding{{"fp8_1x128", "bf16", {8, 8, 1, 1024}}};
  const Matrices matrices = matrices_of(decoding.problem());
  EXPECT_EQ(matrices.arguments.rows, 64);
  EXPECT_EQ(blocks_of_pass(decoding, Pass::kDense), 64);
}

TEST(Quantization, OneKernelHasAPassForFewTokensAndOneForMany) {
  const test::QuantizeCase few{{"fp8_1x128", "bf16", {64, 7168}, {8192, 1}}};
  const test::QuantizeCase many{{"fp8_1x128", "bf16", {4096, 7168}, {8192, 1}}};
  ASSERT_EQ(few.variant(), many.variant());
  EXPECT_EQ(blocks_of_pass(few, Pass::kTiles), 0);
  EXPECT_EQ(blocks_of_pass(few, Pass::kFew), 8 * 56);
  EXPECT_EQ(blocks_of_pass(many, Pass::kTiles), 128 * 56);
  EXPECT_EQ(blocks_of_pass(many, Pass::kFew), 0);
}

TEST(Quantization, OnlyPartsWithoutGapsTakeTheDensePass) {
  const Quantization dense{"mxfp8", "bf16", {100, 96}};
  const auto blocks_with = [&](auto member, auto value) {
    test::QuantizeCase each{dense};
    each.quantization.*member = value;
    return blocks_of_pass(each, Pass::kDense);
  };
  EXPECT_EQ(blocks_of_pass({dense}, Pass::kDense), 10);
  EXPECT_EQ(blocks_with(&Quantization::shape, Integers{101, 96}), 0);
  EXPECT_EQ(blocks_with(&Quantization::shape, Integers{128, 80}), 0);
  EXPECT_EQ(blocks_with(&Quantization::strides, Integers{128, 1}), 0);
  EXPECT_EQ(blocks_with(&Quantization::data_strides, Integers{128, 1}), 0);
  EXPECT_EQ(blocks_with(&Quantization::scales_strides, Integers{4, 1}), 0);
  EXPECT_EQ(blocks_with(&Quantization::scales_strides, Integers{3, -1}), 0);
  EXPECT_EQ(blocks_with(&Quantization::scale_layout, "column_major"), 0);
  EXPECT_EQ(blocks_with(&Quantization::scale_layout, kBlockedScales), 0);
}

TEST(Quantization, PartsMayInterleaveButNotShareAByte) {
  const Quantization halves{.recipe = "mxfp8",
                            .dtype = "f32",
                            .shape = {4, 32},
                            .data_strides = {33, 1},
                            .scales_strides = {33, 1}};
  std::array<float, 4 * 32> values{};
  std::array<char, 4 * 33> both{};
  const auto writing = [&](void* data, void* scales) {
    return [&, data, scales] { quantize_on_host(halves, {data, scales}, values.data()); };
  };
  EXPECT_NO_THROW(writing(both.data(), &both[32])());
  EXPECT_THAT(writing(both.data(), &both[31]), test::is_refused("data", "overlaps scales"));
  EXPECT_THAT(writing(values.data(), &both[32]), test::is_refused("data", "overlaps values"));
  EXPECT_THAT(writing(both.data(), nullptr), test::is_refused("scales", "null"));
}

TEST(Quantization, SizesPastALimitAreRefused) {
  const auto lowering = [](const Quantization& quantization) {
    return [quantization] { matrices_of(lower(quantization, Direction::kQuantize)); };
  };
  EXPECT_THAT(lowering({"fp8_row", "f32", {Int{1} << 40, Int{1} << 40, 0}}),
              test::is_refused("shape", "2^40"));
  EXPECT_THAT(lowering({"mxfp8", "f32", {2, 2, 2, 2, 2, 2, 2}, {1, 2, 4, 8, 16, 32, 64}}),
              test::is_refused("shape", "5 batch axes", "4"));
  EXPECT_THAT(
      lowering({.recipe = "mxfp8", .dtype = "f32", .shape = {4, 64}, .scales_strides = {1, 1}}),
      test::is_refused("scales_strides", "overlaps itself"));
}

}  // namespace
}  // namespace permuted
