// Copies within one pool, in the emulator and on the CPU.
#include <gtest/gtest.h>

#include "core/cpu/host_copy.hpp"
#include "core/launch/pool_copy.hpp"
#include "core/work/work.hpp"
#include "jit/codegen/render.hpp"
#include "tests/emulator/planned.hpp"

namespace permuted::emulator {
namespace {

// A cache of (2, pages, row) bytes. Pages are read and written in any order, and some are skipped.
struct PoolCase {
  explicit PoolCase(test::Random& random)
      : pages(random.between(2, 70)), row(random.pick<Int>({1, 3, 16, 48, 1000, 4096})) {
    for (Int i = 0; i < 2 * pages * row; ++i)
      cache.push_back(static_cast<std::byte>(random.between(0, 255)));
    for (Int page = -1; page <= pages; ++page) {
      if (random.one_in(4) && page > 0) continue;
      from.push_back(static_cast<std::int32_t>(random.between(-1, pages)));
      to.insert(to.begin() + random.between(0, std::ssize(to)), page);
    }
    expected = cache;
    for (std::size_t i = 0; i < to.size(); ++i) {
      if (std::min<Int>(from[i], to[i]) < 0 || std::max<Int>(from[i], to[i]) >= pages) continue;
      for (const Int half : {Int{0}, pages})
        std::copy_n(&cache[(half + from[i]) * row], row, &expected[(half + to[i]) * row]);
    }
  }

  [[nodiscard]] Permutation permutation() const {
    return {.dtype = "uint8",
            .shape = {2, pages, row},
            .axes = {0, 1, 2},
            .pages = Pages{.axis = 1,
                           .count = std::ssize(to),
                           .source_index_dtype = "int32",
                           .destination_index_dtype = "int64"}};
  }

  Pointers pointers() {
    return {.destination = cache.data(),
            .source = cache.data(),
            .source_pages = from.data(),
            .destination_pages = to.data()};
  }

  Int pages;
  Int row;
  std::vector<std::byte> cache;
  std::vector<std::byte> expected;
  std::vector<std::int32_t> from;
  std::vector<Int> to;
};

std::vector<KernelEntry> build_pool_copies(const std::optional<Mutation>& mutation = {}) {
  std::vector<KernelSource> sources;
  for (std::size_t entry = 0; entry < kPoolCopyEntries; ++entry)
    sources.push_back({render_built_in_source(), pool_copy_entry(entry)});
  return build(sources, mutation);
}

// With three blocks, so that each takes several slabs.
bool is_right_in_emulator(const std::vector<KernelEntry>& entries, PoolCase each, Int shared) {
  Work work(each.permutation());
  work.take_alignment(each.pointers());
  permuted::Launch launch = bind_pool_copy(canonicalize(*work.problem()), shared).at(0);
  launch.blocks = std::min(launch.blocks, 3U);
  const Outcome outcome =
      emulate(entries.at(launch.entry), launch, {each.pointers(), each.cache, each.cache});
  return !outcome.fault && each.cache == each.expected;
}

TEST(PoolCopies, ReadEveryPageBeforeTheyWriteAny) {
  const std::vector<KernelEntry> entries = build_pool_copies();
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 30; ++i) {
    PoolCase each(random);
    EXPECT_TRUE(is_right_in_emulator(entries, each, each.row < 100 ? 100 : 48 * kKiB)) << i;
    host_copy(lower(each.permutation()), each.pointers());
    EXPECT_EQ(each.cache, each.expected) << i;
  }
}

TEST(PoolCopies, NeedTheirBarrier) {
  const std::vector<KernelEntry> mutants =
      build_pool_copies(Mutation{"built_in/pool_kernel.cuh", "      barrier();\n", ""});
  test::Random random(1);
  int wrong = 0;
  for (int i = 0; i < 5; ++i)
    wrong += is_right_in_emulator(mutants, PoolCase(random), kKiB) ? 0 : 1;
  EXPECT_GT(wrong, 0);
}

}  // namespace
}  // namespace permuted::emulator
