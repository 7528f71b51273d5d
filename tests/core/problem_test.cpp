#include "core/lower/problem.hpp"

#include <numeric>
#include <set>

#include "core/launch/addresses.hpp"
#include "core/lower/canonical.hpp"
#include "core/lower/overlap.hpp"
#include "tests/core/lowering.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;
using testing::ElementsAre;

constexpr Int kLargest = std::numeric_limits<Int>::max();

void check_at(const Problem& problem, std::uint64_t destination, std::uint64_t source) {
  check_addresses(problem, {as_pointer(destination), as_pointer(source)});
}

TEST(DType, HasTheSpellingsThatPeopleUse) {
  for (const char* name :
       {"float16", "fp16", "f16", "half", "torch.float16", "np.float16", "FP16"}) {
    EXPECT_EQ(parse_dtype(name).name, "float16") << name;
  }
  EXPECT_EQ(parse_dtype("torch.float8_e4m3fn").bytes, 1);
  EXPECT_EQ(parse_dtype("torch.float").bytes, 4);
  EXPECT_EQ(parse_dtype("complex128").bytes, 16);
  for (const char* name : {"float", "int", "", "float17"})
    EXPECT_THAT([&] { parse_dtype(name); }, is_refused("dtype", "bfloat16"));
}

TEST(Axes, FollowNumPy) {
  const Problem problem = lowering({.shape = {2, 3, 4}, .axes = {-1, 0, 1}})();
  EXPECT_THAT(problem.result_shape, ElementsAre(4, 2, 3));
  EXPECT_THAT(problem.source().strides, ElementsAre(12, 4, 1));
  EXPECT_THAT(problem.destination().strides, ElementsAre(3, 1, 6));
  EXPECT_THAT(lowering({.shape = {2, 3}})().result_shape, ElementsAre(3, 2));
  EXPECT_EQ(lowering({.shape = {}})().elements(), 1);
}

TEST(Axes, BadOnesAreNamed) {
  EXPECT_THAT(lowering({.shape = {2, 3, 4}, .axes = {0, 2, -1}}),
              is_refused("axes", "axis 2 is repeated"));
  EXPECT_THAT(lowering({.shape = {2, 3}, .axes = {0, 2}}), is_refused("axes: 2", "-2 to 1"));
  EXPECT_THAT(lowering({.shape = {2, 3}, .axes = {0}}), is_refused("axes", "needs 2"));
  EXPECT_THAT(lowering({.shape = {2, 3, 4}}), is_refused("only a matrix"));
  EXPECT_THAT(lowering({.shape = {2, 3}, .axes = {1, 0}, .pattern = "a b -> b a"}),
              is_refused("not both"));
}

TEST(Patterns, SplitMergeAndRepeat) {
  const Problem patches = lowering({.shape = {2, 3, 8, 12},
                                    .pattern = "b c (h p) (w q) -> b (h w) (c p q)",
                                    .sizes = {{"p", 4}, {"q", 2}}})();
  EXPECT_THAT(patches.result_shape, ElementsAre(2, 12, 24));
  EXPECT_THAT(patches.shape, ElementsAre(2, 3, 2, 4, 6, 2));
  EXPECT_THAT(patches.source().strides, ElementsAre(288, 96, 48, 12, 2, 1));
  EXPECT_THAT(patches.destination().strides, ElementsAre(288, 8, 144, 2, 24, 1));

  const Problem repeated =
      lowering({.shape = {5, 1}, .pattern = "h () -> (r h) 1 3", .sizes = {{"r", 2}}})();
  EXPECT_THAT(repeated.result_shape, ElementsAre(10, 1, 3));
  EXPECT_THAT(repeated.source().strides, ElementsAre(1, 0, 0));
  EXPECT_THAT(lowering({.shape = {2, 3, 4}, .pattern = "... c -> c (...)"})().result_shape,
              ElementsAre(4, 6));
  EXPECT_THAT(lowering({.shape = {4}, .pattern = "... c -> c ..."})().result_shape, ElementsAre(4));
}

TEST(Patterns, BadOnesAreNamed) {
  const auto refusal = [](const char* pattern, std::map<std::string, Int> sizes = {}) {
    return lowering({.shape = {6, 10}, .pattern = pattern, .sizes = std::move(sizes)});
  };
  EXPECT_THAT(refusal("a b"), is_refused("one '->'"));
  EXPECT_THAT(refusal("a a -> a"), is_refused("'a' appears twice on the left"));
  EXPECT_THAT(refusal("a b -> a b a"), is_refused("'a' appears twice on the right"));
  EXPECT_THAT(refusal("a b -> a"), is_refused("'b' is missing"));
  EXPECT_THAT(refusal("a b -> a b c"), is_refused("'c'", "needs a size"));
  EXPECT_THAT(refusal("a b c -> a b c"), is_refused("3 axes", "has 2"));
  EXPECT_THAT(refusal("a (b c) -> a b c"), is_refused("more than one"));
  EXPECT_THAT(refusal("a (b c) -> a b c", {{"c", 4}}),
              is_refused("extent 10", "4", "does not divide"));
  EXPECT_THAT(refusal("a (b c) -> a b c", {{"c", 0}}), is_refused("does not divide"));
  EXPECT_THAT(refusal("a b -> b a", {{"a", 7}}), is_refused("makes 7", "extent 6"));
  EXPECT_THAT(refusal("a b -> b a", {{"z", 7}}), is_refused("'z' is not an axis"));
  EXPECT_THAT(refusal("a b -> a b r", {{"r", -1}}), is_refused("negative"));
  EXPECT_THAT(refusal("a b -> a b r", {{"r", kLargest}}), is_refused("2^40"));
  EXPECT_THAT(refusal("a ((b)) -> a b"), is_refused("nested"));
  EXPECT_THAT(refusal("a (b -> a b"), is_refused("never closed"));
  EXPECT_THAT(refusal("a (2 b) -> a b"), is_refused("dropped"));
  EXPECT_THAT(refusal("a, b -> b a"), is_refused("','"));
  EXPECT_THAT(refusal("a b -> ... a b"), is_refused("not on the left"));
}

TEST(Limits, HoldAtTheLimitAndOnePast) {
  std::vector<Int> axes(kMaxRank);
  std::iota(axes.rbegin(), axes.rend(), 0);
  EXPECT_EQ(lowering({.shape = std::vector<Int>(kMaxRank, 1), .axes = axes})().result_shape.size(),
            64);
  EXPECT_THAT(lowering({.shape = std::vector<Int>(kMaxRank + 1, 1)}), is_refused("rank 65", "64"));
  EXPECT_THAT(lowering({.shape = {2}, .axes = std::vector<Int>(5000)}),
              is_refused("axes: rank 5000"));
  EXPECT_EQ(lowering({.shape = {1 << 20, 1 << 20}})().elements(), kMaxElements);
  EXPECT_THAT(lowering({.shape = {1 << 20, (1 << 20) + 1}}), is_refused("shape", "2^40"));
  EXPECT_THAT(lowering({.shape = {kMaxElements, kMaxElements}}), is_refused("shape", "2^40"));
  EXPECT_THAT(lowering({.shape = {-1, 2}}), is_refused("shape", "-1"));
  EXPECT_EQ(lowering({.dtype = "int8", .shape = {2}, .source_strides = {kMaxSpanBytes - 1}})()
                .source()
                .span.bytes(),
            kMaxSpanBytes);
  for (const Int stride : {kMaxSpanBytes, -kMaxSpanBytes, kLargest, -kLargest - 1}) {
    EXPECT_THAT(lowering({.dtype = "int8", .shape = {2}, .source_strides = {stride}}),
                is_refused("source_strides", "2^48"));
  }
  EXPECT_THAT(lowering({.shape = {2}, .pattern = std::string(4091, ' ') + "a -> a"}),
              is_refused("4097 bytes"));
  EXPECT_NO_THROW(lowering({.shape = {2}, .pattern = std::string(4090, ' ') + "a -> a"})());
  EXPECT_THAT(lowering({.shape = {2}, .source_alignment = 2}),
              is_refused("source_alignment: 2", "at least 4"));
}

TEST(Lower, AnEmptyTensorIsAnEmptyDenseResult) {
  const Problem problem = lowering({.shape = {1, 0, 2, 100, 100}, .axes = {0, 1, 3, 4, 2}})();
  EXPECT_EQ(problem.elements(), 0);
  EXPECT_THAT(problem.result_shape, ElementsAre(1, 0, 100, 100, 2));
  EXPECT_NO_THROW(check_at(problem, 0, 0));
}

TEST(Lower, AnAxisOfExtentOneHasNoStride) {
  for (const Int stride : {Int{0}, kLargest, -kLargest - 1}) {
    const Problem problem = lowering({.shape = {1, 100},
                                      .axes = {0, 1},
                                      .source_strides = {stride, 1},
                                      .destination_strides = {stride, 1}})();
    EXPECT_EQ(problem.source().span.bytes(), 400);
  }
}

TEST(Bounds, EveryByteMustLieInTheBuffer) {
  const auto checking = [](Span span, std::uint64_t offset, std::uint64_t bytes) {
    return [=] { check_within_buffer("source", span, offset, bytes); };
  };
  EXPECT_NO_THROW(checking({0, 16}, 0, 16)());
  EXPECT_NO_THROW(checking({-12, 4}, 12, 16)());
  EXPECT_NO_THROW(checking({0, 0}, 16, 16)());
  EXPECT_THAT(checking({0, 17}, 0, 16), is_refused("source", "17", "16 bytes"));
  EXPECT_THAT(checking({0, 16}, 1, 16), is_refused("source"));
  EXPECT_THAT(checking({-13, 4}, 12, 16), is_refused("-13"));
  EXPECT_THAT(checking({0, 16}, ~std::uint64_t{7}, 16), is_refused("source"));
}

TEST(Overlap, IsRefusedButDisjointSlicesWork) {
  constexpr std::uint64_t kBase = 1 << 20;
  EXPECT_THAT(lowering({.shape = {4, 4}, .destination_strides = {3, 1}}),
              is_refused("destination_strides", "overlaps itself"));
  EXPECT_THAT(lowering({.shape = {4, 4}, .destination_strides = {0, 1}}),
              is_refused("overlaps itself"));
  const Problem in_place = lowering({.shape = {80000, 5, 5}, .axes = {0, 2, 1}})();
  EXPECT_THAT([&] { check_at(in_place, kBase, kBase); }, is_refused("overlaps the source"));
  EXPECT_THAT([&] { check_at(in_place, kBase + 7'999'996, kBase); },
              is_refused("overlaps the source"));
  EXPECT_NO_THROW(check_at(in_place, kBase + 8'000'000, kBase));
  EXPECT_THAT([&] { check_at(in_place, 0, kBase); }, is_refused("destination", "null"));
  EXPECT_THAT([&] { check_at(in_place, kBase << 8, kBase + 2); },
              is_refused("source", "multiple of 4"));

  // K and V of a (pages, 2, 16, 8, 128) cache, with the heads moved outwards on the way.
  const Problem k_to_v = lowering({.shape = {50000, 16, 8, 128},
                                   .axes = {0, 2, 1, 3},
                                   .source_strides = {32768, 1024, 128, 1},
                                   .destination_strides = {32768, 2048, 128, 1}})();
  EXPECT_NO_THROW(check_at(k_to_v, kBase + 65536, kBase));
  EXPECT_THAT([&] { check_at(k_to_v, kBase + 65532, kBase); }, is_refused("overlaps the source"));
}

std::vector<Int> offsets_of(const PerAxis<Int>& shape, const PerAxis<Int>& strides, Int unit) {
  std::vector<Int> offsets{0};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<Int> more;
    for (const Int offset : offsets) {
      for (Int i = 0; i < shape[axis]; ++i) more.push_back(offset + i * strides[axis] * unit);
    }
    offsets = more;
  }
  return offsets;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  test::Random random(5);
  std::map<Overlap, int> answers;
  for (int round = 0; round < 3000; ++round) {
    Permutation permutation{.dtype = "complex64", .axes = {0, 1, 2}};
    for (int axis = 0; axis < 3; ++axis) {
      permutation.shape.push_back(random.between(2, 4));
      permutation.source_strides.push_back(random.between(-30, 30));
    }
    Problem problem = lower(permutation);
    const std::vector<Int> read = offsets_of(problem.shape, problem.source().strides, 8);
    const bool repeats = std::set<Int>(read.begin(), read.end()).size() < read.size();
    ASSERT_EQ(overlap_within(problem.shape, problem.source()),
              repeats ? Overlap::kYes : Overlap::kNo);

    for (Int& stride : permutation.source_strides) stride = random.between(-30, 30);
    problem.destination() = lower(permutation).source();
    const Int distance = 4 * random.between(-100, 100);
    const bool touches = std::ranges::any_of(
        offsets_of(problem.shape, problem.destination().strides, 8), [&](Int written) {
          return std::ranges::any_of(
              read, [&](Int offset) { return std::abs(written + distance - offset) < 8; });
        });
    ASSERT_EQ(overlap_between(problem, kDestination, kSource, distance),
              touches ? Overlap::kYes : Overlap::kNo);
    ++answers[touches ? Overlap::kYes : Overlap::kNo];
  }
  EXPECT_GT(answers[Overlap::kYes], 100);
  EXPECT_GT(answers[Overlap::kNo], 100);
}

TEST(Canonical, MergesAndWidens) {
  const Canonical heads = canonicalize(
      lowering({.dtype = "float16", .shape = {2, 5, 1, 7, 64}, .axes = {3, 2, 0, 1, 4}})());
  EXPECT_EQ(heads.source().element_bytes, 16);
  EXPECT_THAT(heads.axes,
              ElementsAre(Axis{8, {16, 16}}, Axis{10, {896, 128}}, Axis{7, {128, 1280}}));
  const Canonical offset =
      canonicalize(lowering({.shape = {8, 8}, .axes = {0, 1}, .source_alignment = 4})());
  EXPECT_THAT(offset.axes, ElementsAre(Axis{64, {4, 4}}));
}

}  // namespace
}  // namespace permuted
