// The generated source, run on the host against a plain loop.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <numeric>

#include "tests/emulator/planned.hpp"

namespace permuted::emulator {
namespace {

using test::Random;
using Case = test::PlannedCase;

class RandomProblems : public testing::TestWithParam<int> {};

TEST_P(RandomProblems, MatchThePlainLoop) {
  // --gtest_random_seed=N tries other problems.
  Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_planned_case(random, hopper()); });
  expect_exact(cases);
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomProblems, testing::Range(0, 10));

class RandomLayouts : public testing::TestWithParam<int> {};

TEST_P(RandomLayouts, MatchPlainEvaluation) {
  Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_layout_case(random, hopper()); });
  expect_exact(cases);
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomLayouts, testing::Range(0, 3));

TEST(Emulator, RowsThatSpanGapsMatchThePlainLoop) {
  Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_gapped_case(random, hopper()); });
  expect_exact(cases);
}

TEST(Emulator, BundledReadsMatchThePlainLoop) {
  Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_bundled_case(random, hopper()); });
  expect_exact(cases);
}

TEST(Emulator, EachStrategyPacksIntoSwizzledTiles) {
  const std::string tiles = "SW_3_3_3 o 0 o ((8,9),(64,3)):((64,512),(1,4608))";
  const Permutation pack{
      .dtype = "float16", .shape = {72, 192}, .axes = {0, 1}, .destination_layout = tiles};
  Permutation misaligned = pack;
  misaligned.source_strides = {195, 1};
  expect_exact({planned(pack, find_strategy("tiled")), planned(pack, find_strategy("generic")),
                planned(misaligned, find_strategy("direct")),
                planned(misaligned, find_strategy("tiled")),
                planned({.dtype = "float16",
                         .shape = {72, 192},
                         .axes = {1, 0},
                         .destination_strides = {75, 1},
                         .source_layout = tiles},
                        find_strategy("tiled"))});
}

TEST(Emulator, InputsThatBrokeOtherTools) {
  std::vector<Int> reversed(14);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  expect_exact({
      planned({.dtype = "float32", .shape = {3, 597, 252}, .axes = {0, 2, 1}}),
      planned({.dtype = "float16", .shape = {2, 22, 2000, 3}, .axes = {0, 3, 1, 2}}),
      planned({.dtype = "complex64", .shape = std::vector<Int>(14, 2), .axes = reversed}),
      planned({.dtype = "float64", .shape = {1, 100}, .axes = {0, 1}, .source_strides = {0, 1}}),
      planned({.dtype = "float64", .shape = {3, 4}, .axes = {0, 1}, .source_strides = {4, -1}}),
      planned({.dtype = "float32", .shape = {2, 3}, .axes = {0, 1}, .destination_strides = {5, 1}}),
      planned({.dtype = "float32",
               .shape = {128, 256},
               .axes = {1, 0},
               .source_alignment = 4,
               .destination_alignment = 4}),
      planned(
          {.dtype = "int8", .shape = {32, 466}, .axes = {0, 1}, .destination_strides = {512, 1}}),
      planned({.dtype = "int32",
               .shape = {32, 32},
               .axes = {1, 0},
               .destination_strides = {64, 1},
               .destination_alignment = 4}),
      planned({.dtype = "uint8", .shape = {}, .axes = {}}),
  });
}

// Whatever one field changes to, a kept kernel either refuses the problem or is right for it.
TEST(Emulator, AKernelIsRightForItsWholeClassAndRefusesTheRest) {
  Random random(77);
  std::vector<Case> kept(60);
  std::ranges::generate(kept, [&] { return test::random_planned_case(random, hopper()); });
  const std::vector<KernelEntry> entries = build(kept);
  int accepted = 0;
  int refused = 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    for (int attempt = 0; attempt < 12; ++attempt) {
      Case varied = kept[i];
      Permutation& permutation = varied.permutation;
      const Int axis = random.between(0, std::ssize(permutation.shape) - 1);
      if (attempt < 2) {
        (attempt == 0 ? permutation.source_alignment : permutation.destination_alignment) =
            parse_dtype(permutation.dtype).alignment;
      } else if (attempt < 5 && !permutation.source_strides.empty()) {
        permutation.source_strides[axis] += random.pick({-1, 1, 16});
      } else {
        Int& extent = permutation.shape[axis];
        extent = std::max<Int>(1, extent + random.pick({-64, -16, -1, 1}));
        if (!permutation.destination_strides.empty())
          extent = std::min(extent, kept[i].permutation.shape[axis]);
      }
      const Canonical problem = canonicalize(lower(permutation));
      const bool is_same =
          fingerprint_of(problem) == fingerprint_of(canonicalize(lower(kept[i].permutation)));
      const KernelConfig& recipe = varied.plan.config;
      if (!contains(recipe.problem_class, problem) ||
          (!recipe.exact_geometry.empty() && !is_same)) {
        EXPECT_ANY_THROW(bind_launch(recipe, problem));
        ++refused;
        continue;
      }
      ++accepted;
      EXPECT_EQ(fault_in(entries[i], varied), "") << test::describe(permutation);
    }
  }
  EXPECT_GT(accepted, 50);
  EXPECT_GT(refused, 50);
}

// Address space that costs memory only where it is touched.
class SparseMemory {
 public:
  explicit SparseMemory(std::size_t bytes)
      : bytes_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
               bytes) {}
  ~SparseMemory() { munmap(bytes_.data(), bytes_.size()); }
  SparseMemory(const SparseMemory&) = delete;
  SparseMemory& operator=(const SparseMemory&) = delete;

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// The last blocks of huge transposes, where an index that is too narrow would wrap.
TEST(Emulator, IndicesAreWideEnoughAroundEveryPowerOfTwo) {
  std::vector<Case> cases;
  for (const Int rows : {16383, 32751, 32767, 32769, 65535, 65537, 65552}) {
    const Permutation permutation{.dtype = "uint8", .shape = {rows, 65536}, .axes = {1, 0}};
    cases.push_back(planned(permutation));
    cases.push_back(planned(permutation, find_strategy("generic")));
    if (rows % 16 == 0) cases.push_back(planned(permutation, find_strategy("tma")));
  }
  const std::vector<KernelEntry> entries = build(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Int rows = cases[i].permutation.shape[0];
    const SparseMemory source(rows * 65536);
    const SparseMemory destination(rows * 65536);
    const auto last_column = [&](Int row) -> std::byte& {
      return source.bytes()[row * 65536 + 65535];
    };
    for (Int row = rows - 100; row < rows; ++row)
      last_column(row) = static_cast<std::byte>(row % 251 + 1);
    const Outcome outcome = emulate(
        entries[i], cases[i],
        {{destination.bytes().data(), source.bytes().data()}, source.bytes(), destination.bytes()},
        80);
    EXPECT_EQ(outcome.fault, std::nullopt);
    for (Int row = rows - 100; row < rows; ++row)
      ASSERT_EQ(destination.bytes()[65535 * rows + row], last_column(row)) << rows;
  }
}

class Mutants : public testing::TestWithParam<Mutation> {};

// Its rows are misaligned on both sides, and it fetches asynchronously.
Case mutants_case() {
  const Permutation matrix{.dtype = "float16", .shape = {601, 715}, .axes = {1, 0}};
  Case each = planned(matrix, find_strategy("tiled"));
  if (each.plan.choice.holds_fetches) each.plan = with_other_fetch(each.plan, hopper()).value();
  return each;
}

TEST_P(Mutants, AreCaught) { expect_caught(GetParam(), mutants_case()); }

TEST(Emulator, TheMutantsProblemPassesUnchanged) { expect_exact({mutants_case()}); }

INSTANTIATE_TEST_SUITE_P(
    Emulator, Mutants,
    testing::Values(
        Mutation{"strategies/tiled.cuh", "});\n    barrier();", "});"},
        Mutation{"strategies/tiled.cuh", "barrier();\n      store_realigned", "store_realigned"},
        Mutation{"strategies/tiled.cuh", "shared::wait_for_fetches();", ""},
        Mutation{"strategies/tiled.cuh", "row < source_count_", "row <= source_count_"},
        Mutation{"strategies/tiled.cuh", "kChunkBytes <= share.end", "kChunkBytes < share.end"},
        Mutation{"common/geometry.cuh", "source_begin < starts", "source_begin < starts + 16"}),
    [](const auto& param) { return std::to_string(param.index); });

// The listed tiles that `is_wanted` accepts, with their fetches held in registers.
std::vector<Case> held_tiles(const Permutation& permutation, auto is_wanted) {
  const Canonical problem = canonicalize(lower(permutation));
  const ProblemClass problem_class = exact_class(problem, classify(problem, SizeClass::kLarge));
  const Strategy& tiled = *find_strategy("tiled");
  std::vector<Case> cases;
  tiled.list_choices(problem_class, [&](Choice choice) {
    choice.holds_fetches = true;
    if (!is_wanted(choice) || !tiled.can_hold_fetches(problem_class, choice)) return;
    cases.push_back({permutation, elaborate(problem_class, hopper(), choice)});
    test::make_exact(cases.back());
  });
  return cases;
}

TEST(Emulator, TheStoreBufferTakesThePlaceOfHeldFetchesAfterABarrier) {
  const std::vector<Case> cases = held_tiles(
      {.dtype = "float16", .shape = {601, 715}, .axes = {1, 0}}, [](const Choice& choice) {
        return choice.source.window.size == 128 && choice.destination.window.size == 128;
      });
  ASSERT_FALSE(cases.empty());
  expect_exact(cases);
  const Plan& plan = cases.back().plan;
  EXPECT_LT(plan.tile.shared_bytes, plan.tile.rows.tile_bytes * 5 / 4);
  expect_caught({"strategies/tiled.cuh", "barrier();\n      for_each_column", "for_each_column"},
                cases.back());
}

// Both have the same span and the same outer stride.
TEST(Emulator, AKernelThatSpansGapsRefusesOtherGaps) {
  const auto pixels = [](Int outer, Int inner) {
    return Permutation{.dtype = "uint8",
                       .shape = {900, 3, 3, 3},
                       .axes = {0, 1, 2, 3},
                       .source_strides = {53, outer, inner, 1}};
  };
  const std::vector<Case> cases = held_tiles(pixels(19, 5), [](const Choice& choice) {
    return choice.source.whole.size() == 3 && choice.shares_window;
  });
  ASSERT_FALSE(cases.empty());
  expect_exact(cases);
  EXPECT_THROW(bind_launch(cases[0].plan.config, canonicalize(lower(pixels(17, 7)))), Error);
}

// Here a row's segments are one step long, so they follow each other in shared memory as rows do.
TEST(Emulator, ABundleHoldsOnlyWholeRowsOfASharedWindow) {
  for (const Int channels : {1, 3, 4, 6}) {
    const std::vector<Case> cases =
        held_tiles({.dtype = "uint8", .shape = {256, 196, channels}, .axes = {2, 1, 0}},
                   [](const Choice& choice) {
                     return choice.shares_window && choice.destination.window.size == 16;
                   });
    ASSERT_FALSE(cases.empty());
    expect_exact(cases);
  }
}

TEST(Emulator, TilesOverlapAlongAWindowThatMisalignedRowsShare) {
  const std::vector<Case> cases = held_tiles(
      {.dtype = "uint8", .shape = {3, 47, 51, 53}, .axes = {3, 0, 2, 1}}, [](const Choice& choice) {
        return choice.shares_window && choice.boundary_bytes > 1 &&
               choice.destination.window.step % 16 != 0;
      });
  ASSERT_FALSE(cases.empty());
  expect_exact(cases);
}

}  // namespace
}  // namespace permuted::emulator
