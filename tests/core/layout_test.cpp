// Each law of the algebra, at every index, against plain evaluation.
#include <set>

#include "core/layout/banks.hpp"
#include "core/layout/modes.hpp"
#include "tests/support/cases/layouts.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;
using test::Random;
using testing::ElementsAre;

ComposedLayout parsed(std::string_view text) { return parse_layout(text).layout; }
Layout plain(std::string_view text) { return parsed(text).inner(); }

Layout any_layout(Random& random) {
  return random.one_in(2)
             ? test::random_layout(random)
             : test::random_tiling(
                   random, {random.pick<Int>({1, 4, 6, 8}), random.pick<Int>({2, 3, 12})}, true);
}

std::set<Int> image_of(const ComposedLayout& layout) {
  const std::vector<Int> offsets = list_offsets(layout);
  return {offsets.begin(), offsets.end()};
}

// Runs a law on random layouts, and returns how many were not refused.
int count_accepted(const std::function<void(const Layout&, const Layout&)>& law) {
  Random random(1 + 1000 * GTEST_FLAG_GET(random_seed));
  int accepted = 0;
  for (int round = 0; round < 1500 && !testing::Test::HasFailure(); ++round) {
    const Layout a = any_layout(random);
    const Layout b = any_layout(random);
    SCOPED_TRACE(to_string(a) + " and " + to_string(b));
    try {
      law(a, b);
      ++accepted;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::kInvalidArgument);
    }
  }
  return accepted;
}

TEST(Layout, TakesIndicesAndCoordinatesAtAnyDepth) {
  const Layout layout({3, {2, 3}}, {3, {12, 1}});
  EXPECT_EQ(layout(16), 17);
  EXPECT_EQ(layout({1, 5}), 17);
  EXPECT_EQ(layout({1, {1, 2}}), 17);
  EXPECT_EQ(layout.size(), 18);
  EXPECT_EQ(layout.cosize(), 21);
  EXPECT_EQ(layout[1], Layout({2, 3}, {12, 1}));
  EXPECT_EQ(Layout(IntTuple{2, {3, 4}}).stride(), IntTuple({1, {2, 6}}));
  EXPECT_EQ(Layout({3, 4}, {4, -1}).cosize(), 12);
  EXPECT_THAT([&] { layout({1, 2, 3}); }, is_refused("(1, 2, 3)", "does not fit"));
}

TEST(Layout, RefusesWhatIsMalformedOrOverflows) {
  EXPECT_THAT([] { Layout({2, 3}, 1); }, is_refused("nested alike"));
  EXPECT_THAT([] { Layout({2, 0}, {1, 2}); }, is_refused("extent 0"));
  EXPECT_THAT([] { plain("(4294967296,4294967296):(0,0)"); }, is_refused("2^62"));
  EXPECT_THAT([] { plain("4:2305843009213693952"); }, is_refused("2^62"));
  EXPECT_THAT([] { plain("1:-9223372036854775808"); }, is_refused("2^62"));
}

TEST(Algebra, CoalesceKeepsEveryOffsetInTheFewestModes) {
  EXPECT_EQ(coalesce(plain("(2,(1,6)):(1,(6,2))")), Layout(12, 1));
  EXPECT_EQ(count_accepted([](const Layout& a, const Layout&) {
              const Layout result = coalesce(a);
              EXPECT_EQ(list_offsets(result), list_offsets(a));
              EXPECT_EQ(coalesce(result), result);
              EXPECT_EQ(modes_of(result).size(), result.rank());
            }),
            1500);
}

TEST(Algebra, CompositionIsRightOrRefused) {
  EXPECT_EQ(composition(plain("(6,2):(8,2)"), plain("(4,3):(3,1)")), plain("((2,2),3):((24,2),8)"));
  EXPECT_EQ(composition(plain("(10,2):(16,4)"), plain("(5,4):(1,5)")),
            plain("(5,(2,2)):(16,(80,4))"));
  EXPECT_THAT([] { composition(plain("(6,2):(1,7)"), plain("(3,2):(2,3)")); },
              is_refused("composition", "carry"));
  EXPECT_GT(count_accepted([](const Layout& a, const Layout& b) {
              const Layout result = composition(a, b);
              ASSERT_EQ(result.size(), b.size());
              for (Int i = 0; i < b.size(); ++i)
                ASSERT_EQ(result(i), (b(i) < a.size() ? a : coalesce(a))(b(i))) << i;
              for (std::size_t i = 0; b.shape().is_tuple() && i < b.rank(); ++i)
                EXPECT_EQ(result[i].size(), b[i].size());
            }),
            500);
}

TEST(Algebra, AComplementRisesAndFillsTheGaps) {
  EXPECT_EQ(complement(plain("(2,2):(1,6)"), 24), plain("(3,2):(2,12)"));
  EXPECT_EQ(complement(plain("4:2"), 24), plain("(2,3):(1,8)"));
  EXPECT_THAT([] { complement(plain("(3,2):(1,2)")); }, is_refused("complement", "has none"));
  EXPECT_GT(count_accepted([](const Layout& a, const Layout& b) {
              const Layout result = complement(a, b.size());
              const std::vector<Int> offsets = list_offsets(result);
              EXPECT_EQ(std::ranges::adjacent_find(offsets, std::greater_equal()), offsets.end());
              const Layout both = make_layout({a, result});
              EXPECT_EQ(image_of(both).size(), image_of(a).size() * offsets.size());
              EXPECT_GE(both.cosize(), b.size());
            }),
            900);
}

TEST(Algebra, InversesUndoALayout) {
  EXPECT_EQ(right_inverse(plain("(4,8):(8,1)")), plain("(8,4):(4,1)"));
  EXPECT_EQ(left_inverse(plain("(4,8):(1,5)")), plain("(5,8):(1,4)"));
  EXPECT_THAT([] { left_inverse(plain("(4,2):(1,0)")); }, is_refused("left_inverse"));
  EXPECT_EQ(count_accepted([](const Layout& a, const Layout&) {
              const Layout inverse = right_inverse(a);
              for (Int i = 0; i < inverse.size(); ++i) ASSERT_EQ(a(inverse(i)), i);
              if (std::ssize(image_of(a)) == a.size() && a.cosize() == a.size()) {
                EXPECT_EQ(inverse.size(), a.size());
              }
            }),
            1500);
  EXPECT_GT(count_accepted([](const Layout& a, const Layout&) {
              const Layout inverse = left_inverse(a);
              for (Int i = 0; i < a.size(); ++i) ASSERT_EQ(inverse(a(i)), i);
            }),
            700);
}

TEST(Algebra, ADivisionIsATileAndTheRest) {
  EXPECT_EQ(logical_divide(plain("(6,1):(1,1)"), plain("4:1")), plain("(4,2):(1,4)"));
  EXPECT_EQ(logical_divide(plain("(4,2,3):(2,1,8)"), plain("4:2")),
            plain("((2,2),(2,3)):((4,1),(2,8))"));
  EXPECT_GT(count_accepted([](const Layout& a, const Layout& tile) {
              const Layout result = logical_divide(a, tile);
              const Layout rest = complement(tile, a.size());
              for (Int i = 0; i < result.size(); ++i)
                ASSERT_EQ(result(i), coalesce(a)(tile(i % tile.size()) + rest(i / tile.size())));
            }),
            300);
}

TEST(Algebra, AProductRepeatsATileWithoutOverlap) {
  EXPECT_EQ(logical_product(plain("(2,2):(4,1)"), plain("6:1")),
            plain("((2,2),(2,3)):((4,1),(2,8))"));
  EXPECT_GT(count_accepted([](const Layout& tile, const Layout& copies) {
              const Layout result = logical_product(tile, copies);
              const Layout room = complement(tile, tile.size() * copies.cosize());
              EXPECT_EQ(result[0], tile);
              for (Int i = 0; i < copies.size(); ++i) ASSERT_EQ(result[1](i), room(copies(i)));
              if (result.size() < 2000) {
                EXPECT_EQ(image_of(result).size(), image_of(tile).size() * image_of(copies).size());
              }
            }),
            600);
}

TEST(Swizzle, XorsOneFieldIntoTheOther) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const Swizzle swizzle = test::random_swizzle(random);
    const int from = swizzle.base() + std::max(swizzle.shift(), 0);
    for (Int offset = 0; offset < 2 * swizzle.size(); ++offset) {
      Int expected = offset;
      for (int bit = from; bit < from + swizzle.bits(); ++bit)
        expected ^= (offset >> bit & 1) << (bit - swizzle.shift());
      ASSERT_EQ(swizzle(offset), expected) << to_string(swizzle);
    }
  }
  EXPECT_EQ(Swizzle(0, 4, 0)(77), 77);
  EXPECT_EQ(Swizzle(3, 4, -3).cosize(), 1024);
  EXPECT_THAT([] { Swizzle(3, 4, 2); }, is_refused("overlap"));
  EXPECT_THAT([] { Swizzle(3, 60, 3); }, is_refused("limit"));
}

TEST(Swizzle, OnBytesIsAnotherOnElements) {
  const ComposedLayout layout(Swizzle(3, 4, 3).bytes_to_elements(32), 0, plain("(32,8):(1,32)"));
  EXPECT_EQ(layout({0, 1}), 36);
  EXPECT_THAT([] { std::ignore = Swizzle(1, 1, 3).bytes_to_elements(32); },
              is_refused("would split"));
}

TEST(ComposedLayout, CosizeIsTheExtentTouched) {
  EXPECT_EQ(parsed("SW_3_3_3 o 0 o (128,64):(64,1)").cosize(), 8192);
  EXPECT_EQ(parsed("SW_3_3_3 o 0 o (1048576,65536):(65536,1)").cosize(), Int{1} << 36);
  Random random(3);
  for (int round = 0; round < 2000; ++round) {
    ComposedLayout::Outer outer = test::random_swizzle(random);
    if (random.one_in(4)) outer = any_layout(random);
    const ComposedLayout layout(outer, random.pick({0, 0, 5, 64}), any_layout(random));
    ASSERT_EQ(layout.cosize(), *image_of(layout).rbegin() + 1) << to_string(layout);
    ASSERT_EQ(parsed(to_string(layout)), layout);
  }
}

TEST(ComposedLayout, IndexesByModeAndCompares) {
  const ComposedLayout layout = parsed("SW_2_0_2 o 4 o (4,(2,2)):(4,(1,2))");
  EXPECT_EQ(layout.rank(), 2);
  EXPECT_EQ(to_string(layout[1]), "SW_2_0_2 o 4 o (2, 2):(1, 2)");
  EXPECT_EQ(layout({1, 1}), 11);
  EXPECT_NE(layout, parsed("SW_2_0_2 o 0 o (4,(2,2)):(4,(1,2))"));
  EXPECT_THAT([] { parsed("SW_2_0_2 o 0 o 4:-1"); }, is_refused("negative"));
}

TEST(ParseLayout, TakesWhatCuteAndPycutePrint) {
  for (const char* text :
       {"SW_3_3_3 o 0 o (8, 64):(64, 1)", "Swizzle(3,3,3) o (8,64):(64,1)",
        "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)", " S<3, 3, 3> o 0 o (8,64,):(64,1,)\r\n",
        "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)"}) {
    EXPECT_EQ(to_string(parsed(text)), "SW_3_3_3 o 0 o (8, 64):(64, 1)") << text;
  }
  EXPECT_EQ(parse_layout("Sw<3,4,3> o smem_ptr[4b](unset) o _8:_1").element_bits, 4);
  EXPECT_EQ(to_string(parsed("SW_1_0_-2")), "SW_1_0_-2 o 0 o 8:1");
  EXPECT_EQ(to_string(parsed("(8)")), "(8,):(1,)");
}

TEST(ParseLayout, SaysWhereItFailsAndKeepsItsLimits) {
  EXPECT_THAT([] { parsed("(8,64:(64,1)"); }, is_refused("',' or ')'", "column 6"));
  EXPECT_THAT([] { parsed("(8,?):(1,8)"); }, is_refused("a number", "column 4"));
  EXPECT_THAT([] { parsed("8:1 <svg>"); }, is_refused("the end"));
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '(') + "2" + std::string(depth, ')');
  };
  EXPECT_EQ(parsed(nested(32)).size(), 2);
  EXPECT_THAT([&] { parsed(nested(33)); }, is_refused("limit of 32"));
  std::string leaves = "(";
  for (int i = 0; i < 256; ++i) leaves += "1,";
  EXPECT_EQ(parsed(leaves + ")").rank(), 256);
  EXPECT_THAT([&] { parsed(leaves + "1)"); }, is_refused("256 leaves"));
  EXPECT_EQ(parsed("8" + std::string(4095, ' ')).size(), 8);
  EXPECT_THAT([] { parsed("8" + std::string(4096, ' ')); }, is_refused("limit of 4096"));
}

TEST(Banks, SwizzlingOrPaddingEndsTheConflictOfAColumn) {
  EXPECT_THAT(conflict_ways(parsed("(32,32):(32,1)"), 32), ElementsAre(32, 1));
  EXPECT_THAT(conflict_ways(parsed("(32,32):(33,1)"), 32), ElementsAre(1, 1));
  EXPECT_THAT(conflict_ways(parsed("(8,64):(64,1)"), 16), ElementsAre(8, 1));
  EXPECT_THAT(conflict_ways(parsed("SW_3_3_3 o 0 o (8,64):(64,1)"), 16), ElementsAre(1, 1));
  EXPECT_THAT(conflict_ways(parsed("SW_2_0_3 o 0 o (8,8):(8,1)"), 128), ElementsAre(2, 1));
  EXPECT_THAT(conflict_ways(parsed("32:0"), 32), ElementsAre(1));
}

}  // namespace
}  // namespace permuted
