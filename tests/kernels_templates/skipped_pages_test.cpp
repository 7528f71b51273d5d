#include "core/launch/skipped_pages.hpp"

#include <gtest/gtest.h>

#include "core/cpu/host_copy.hpp"
#include "jit/codegen/render.hpp"
#include "tests/emulator/planned.hpp"

namespace permuted::emulator {
namespace {

TEST(SkippedPages, AreZeroedAndNoOtherByteIs) {
  const std::vector<KernelSource> sources{
      {render_built_in_source(), std::string(kSkippedPagesEntry)}};
  const KernelEntry entry = build(sources).at(0);
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 60; ++round) {
    Permutation permutation{.dtype = "uint8", .axes = random.permutation(3)};
    permutation.shape = {random.between(1, 3), random.pick({1, 5, 16}), random.pick({1, 48, 2500})};
    const Int axis = random.between(0, 2);
    std::vector<Int> indices(random.between(1, 11));
    for (Int& index : indices) index = random.between(-1, permutation.shape[axis]);
    permutation.pages = {.axis = axis, .count = std::ssize(indices), .source_index_dtype = "int64"};
    const Problem problem = lower(permutation);

    // The permute writes ones, so what it leaves as zeros is what it skips.
    std::vector source(problem.source().span.bytes(), std::byte{1});
    std::vector result(problem.bytes(), std::byte{1});
    std::vector expected(result.size(), std::byte{0});
    Addresses addresses;
    addresses.set(kSource, source.data());
    addresses.set(kSourcePages, indices.data());
    addresses.set(kDestination, expected.data());
    host_copy(problem, addresses);
    addresses.set(kDestination, result.data());
    EXPECT_FALSE(emulate(entry, bind_skipped_pages(problem), {addresses, source, result}).fault);
    EXPECT_EQ(result, expected) << round;
  }
}

}  // namespace
}  // namespace permuted::emulator
