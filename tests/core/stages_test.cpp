#include <numeric>

#include "core/classify/problem_class.hpp"
#include "core/cpu/host_copy.hpp"
#include "core/cpu/vectors/vectors.hpp"
#include "core/launch/addresses.hpp"
#include "tests/core/lowering.hpp"
#include "tests/support/cases/staged.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;
using testing::ElementsAre;

void expect_exact_on_host(const Permutation& permutation) {
  test::Arena arena(permutation);
  host_copy(lower(permutation), arena.pointers());
  EXPECT_EQ(arena.mismatch(), "") << test::describe(permutation);
}

TEST(Stages, TheHostCastsEveryNarrowValueAndEveryTie) {
  vectors::with_each_instruction_set([] {
    for (const Permutation& cast : test::every_cast()) expect_exact_on_host(cast);
  });
}

TEST(Stages, TheHostMatchesThePlainLoop) {
  test::Random random(12 + 1000 * GTEST_FLAG_GET(random_seed));
  vectors::with_each_instruction_set([&] {
    for (int round = 0; round < 500 && !HasFailure(); ++round)
      expect_exact_on_host(
          test::random_staged_permutation(random, round % 50 == 0 ? 1'000'000 : 3000));
  });
}

TEST(Stages, RoundOnceAndSaturate) {
  const std::array<double, 6> values{1.0625 + 0x1p-40, 464, 465, -INFINITY, NAN, 2.5};
  const auto cast = [&](const char* to, bool saturates) {
    std::array<std::uint8_t, 6> codes{};
    host_copy(
        lower({.dtype = "float64", .shape = {6}, .destination_dtype = to, .saturates = saturates}),
        {codes.data(), values.data()});
    return codes;
  };
  EXPECT_THAT(cast("float8_e4m3fn", true), ElementsAre(0x39, 0x7E, 0x7E, 0xFE, 0x7F, 0x42));
  EXPECT_THAT(cast("float8_e4m3fn", false), ElementsAre(0x39, 0x7E, 0x7F, 0xFF, 0x7F, 0x42));
  EXPECT_THAT(cast("uint8", true), ElementsAre(1, 255, 255, 0, 0, 2));
  EXPECT_THAT(cast("uint8", false), ElementsAre(1, 208, 209, 0, 0, 2));
}

TEST(Stages, BlockedScalesLieWhereTensorCoresLook) {
  std::vector<std::uint8_t> scales(200 * 7);
  scales[1 * 7] = 1;
  scales[32 * 7] = 2;
  scales[4] = 3;
  scales[199 * 7 + 6] = 4;
  const Problem problem =
      lower({.dtype = "uint8", .shape = {200, 7}, .destination_layout = kBlockedScales});
  ASSERT_THAT(problem.result_shape, ElementsAre(2048));
  std::vector<std::uint8_t> blocked(2048, 9);
  host_copy(problem, {blocked.data(), scales.data()});
  EXPECT_THAT((std::array{blocked[16], blocked[4], blocked[512], blocked[1658]}),
              ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(std::accumulate(blocked.begin(), blocked.end(), 0), 10);
}

TEST(Stages, AnEmptySourceIsAllPadding) {
  std::array<float, 2> result{};
  host_copy(lower({.dtype = "int8",
                   .shape = {0},
                   .destination_dtype = "float32",
                   .padded_shape = {2},
                   .fill = 1.5}),
            {result.data(), nullptr});
  EXPECT_THAT(result, ElementsAre(1.5, 1.5));
}

TEST(Stages, ValuesAndPageCountsAreNotInTheClass) {
  const auto class_of = [](double scale, Int count) {
    return classify(
        canonicalize(lower({.dtype = "bfloat16",
                            .shape = {8192, 16, 8, 128},
                            .axes = {0, 2, 1, 3},
                            .scale = {scale},
                            .pages = Pages{.count = count, .source_index_dtype = "int32"}})));
  };
  EXPECT_EQ(class_of(0.5, 1000), class_of(3, 2047));
}

TEST(Stages, AreChecked) {
  EXPECT_THAT(lowering({.dtype = "bits64", .shape = {4}, .destination_dtype = "float32"}),
              is_refused("bits64 cannot be converted to float32"));
  EXPECT_THAT(lowering({.dtype = "complex64", .shape = {4}, .destination_dtype = "float32"}),
              is_refused("cannot be converted"));
  EXPECT_THAT(
      lowering({.dtype = "float32", .shape = {4, 3}, .scale = {.dtype = "float32", .shape = {4}}}),
      is_refused("scale", "(4) does not broadcast", "(4, 3)"));
  EXPECT_THAT(lowering({.dtype = "float32", .shape = {4}, .bias = {.dtype = "complex64"}}),
              is_refused("bias.dtype", "real"));
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .padded_shape = {3}}),
              is_refused("padded_shape", "at least"));
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .padded_shape = {5}, .fill = 128}),
              is_refused("fill", "int8"));
  EXPECT_THAT(lowering({.dtype = "int8",
                        .shape = {1, 1, 1, 1, 1},
                        .axes = {0, 1, 2, 3, 4},
                        .padded_shape = {2, 2, 2, 2, 2}}),
              is_refused("at most 4"));
  EXPECT_THAT(lowering({.dtype = "int8",
                        .shape = {4},
                        .pages = Pages{.count = 2, .source_index_dtype = "int16"}}),
              is_refused("int32 or int64"));
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .list_length = 1025}),
              is_refused("list_length", "1024"));
  EXPECT_THAT(lowering({.dtype = "int8",
                        .shape = {4, 4},
                        .pages = Pages{.count = 2, .source_index_dtype = "int32"},
                        .in_place = true}),
              is_refused("in_place", "its own bytes"));
}

TEST(Stages, NoOptionIsIgnoredOrAltered) {
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .fill = 1}), is_refused("fill", "padded"));
  EXPECT_THAT(lowering({.dtype = "bits8", .shape = {4}, .padded_shape = {5}, .fill = 1}),
              is_refused("fill", "unknown type"));
  EXPECT_THAT(lowering({.dtype = "int64", .shape = {4}, .padded_shape = {5}, .fill = 0x1p53}),
              is_refused("fill", "2^53"));
  EXPECT_THAT(lowering({.dtype = "bits64", .shape = {4}, .conjugates = true}),
              is_refused("conjugates"));
  EXPECT_THAT(lowering({.dtype = "float8_e4m3", .shape = {4}}), is_refused("dtype"));
  EXPECT_THAT(lowering({.dtype = "int8",
                        .shape = {4, 4},
                        .sizes = {{"q", 3}},
                        .destination_layout = kBlockedScales}),
              is_refused("sets the order"));
  const Pages pages{.count = 2, .source_index_dtype = "int32", .destination_extent = 5};
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .pages = pages}),
              is_refused("destination_extent", "destination indices"));
}

TEST(Stages, BetaSlotsAndBlocksAreChecked) {
  EXPECT_THAT(lowering({.dtype = "bits32", .shape = {4}, .beta = 1}), is_refused("only numbers"));
  EXPECT_THAT(lowering({.dtype = "float32", .shape = {4}, .beta_imaginary = 1}),
              is_refused("is real"));
  EXPECT_THAT(lowering({.dtype = "complex64", .shape = {4}, .scale_imaginary = 1}),
              is_refused("scale_imaginary", "real part"));
  EXPECT_THAT(lowering({.dtype = "float32", .shape = {4}, .in_place = true, .beta = 1}),
              is_refused("beta", "in_place"));
  EXPECT_THAT(lowering({.dtype = "float32", .shape = {4}, .padded_shape = {5}, .beta = 1}),
              is_refused("beta", "padding"));
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .slots_per_page = 2}),
              is_refused("slots_per_page", "indices"));
  EXPECT_THAT(lowering({.dtype = "int8", .shape = {4}, .max_blocks = -1}),
              is_refused("max_blocks"));
}

TEST(Stages, PagesAreCopiedWithinOnePool) {
  std::array pool{10, 11, 20, 21, 30, 31, 40, 41};
  const std::array from{0, 1, 9, 0};
  const std::array to{3, 1, 0, 4};
  Permutation copy{
      .dtype = "int32",
      .shape = {4, 2},
      .axes = {0, 1},
      .pages =
          Pages{.count = 4, .source_index_dtype = "int32", .destination_index_dtype = "int32"}};
  const Pointers pointers{.destination = pool.data(),
                          .source = pool.data(),
                          .source_pages = from.data(),
                          .destination_pages = to.data()};
  host_copy(lower(copy), pointers);
  EXPECT_THAT(pool, ElementsAre(10, 11, 20, 21, 30, 31, 10, 11));
  copy.scale.value = 2;
  EXPECT_THAT([&] { host_copy(lower(copy), pointers); }, is_refused("overlaps"));
}

TEST(Stages, OtherOverlapIsStillRefused) {
  const auto at = [](Int offset) { return as_pointer(kGiB + offset); };
  const auto checking = [](const Permutation& permutation, const Pointers& pointers) {
    return [=] { check_addresses(lower(permutation), pointers); };
  };
  const Permutation in_place{.dtype = "int8", .shape = {4, 4}, .in_place = true};
  EXPECT_NO_THROW(checking(in_place, {at(0), at(0)})());
  EXPECT_THAT(checking(in_place, {at(1), at(0)}), is_refused("must be the source's"));
  const Permutation gather{
      .dtype = "int8", .shape = {8, 4}, .pages = Pages{.count = 2, .source_index_dtype = "int32"}};
  EXPECT_THAT(checking(gather, {.destination = at(28), .source = at(0), .source_pages = at(64)}),
              is_refused("overlaps the source"));
  EXPECT_THAT(checking(gather, {.destination = at(60), .source = at(0), .source_pages = at(64)}),
              is_refused("overlaps source_pages"));
  EXPECT_THAT(checking(gather, {at(64), at(0)}), is_refused("source_pages", "null"));
  const Permutation list{.dtype = "int8", .shape = {4, 4}, .list_length = 2};
  EXPECT_THAT(checking(list, {.destinations = {at(64), at(79)}, .sources = {at(0), at(0)}}),
              is_refused("another destination"));
  EXPECT_THAT(checking(list, {at(64), at(0)}), is_refused("list_length"));
}

}  // namespace
}  // namespace permuted
