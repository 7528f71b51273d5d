// C programs may have been built against an earlier or a later release.
#include <gmock/gmock.h>

#include "client/api/c_structs.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

TEST(StructSize, FieldsThatAnEarlierReleaseLackedAreZero) {
  struct Grown {
    std::size_t struct_size;
    std::int64_t first;
    std::int64_t added;
  };
  constexpr std::array kEarlierSizes{offsetof(Grown, added)};
  const auto read = [&](std::size_t size) {
    const Grown given{size, 7, -1};
    Grown ours{};
    read_sized_struct("grown", &given, std::as_writable_bytes(std::span(&ours, 1)), kEarlierSizes);
    return std::pair(ours.first, ours.added);
  };
  EXPECT_THAT(read(sizeof(Grown)), testing::Pair(7, -1));
  EXPECT_THAT(read(kEarlierSizes[0]), testing::Pair(7, 0));
  for (const std::size_t size : {0UL, 8UL, 20UL, ~0UL})
    EXPECT_THAT([&] { read(size); }, test::is_refused("struct_size", "grown"));
}

TEST(StructSize, ALaterReleasesStructIsRefusedOnlyIfItUsesItsNewFields) {
  const std::array<std::int64_t, 2> shape{2, 3};
  struct Later {
    permuted_permutation known;
    std::array<char, 24> added;
  } later{{.struct_size = sizeof(Later), .dtype = "int8", .rank = 2, .shape = shape.data()}, {}};
  std::array<std::int64_t, PERMUTED_MAX_RANK> result{};
  std::size_t rank = 0;

  ASSERT_EQ(permuted_result_shape(&later.known, result.data(), &rank), 0) << permuted_last_error();
  EXPECT_EQ(result[0], 3);

  later.added.back() = 1;
  EXPECT_EQ(permuted_result_shape(&later.known, result.data(), &rank), 3);
  EXPECT_THAT(permuted_last_error(), testing::HasSubstr("uses a field beyond"));
}

}  // namespace

}  // namespace permuted
