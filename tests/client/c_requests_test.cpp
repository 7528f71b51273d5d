#include <gtest/gtest.h>
#include <permuted/permuted.h>

#include <array>
#include <numeric>

namespace {

TEST(CRequests, AreJudgedWithTheirDestinationStrides) {
  const std::array<int64_t, 3> shape{4, 8, 8};
  const std::array<int64_t, 3> axes{0, 2, 1};
  const std::array<int64_t, 3> strides{128, 8, 1};
  const permuted_pages pages{.count = 1, .source_index_dtype = "int32"};
  const permuted_permutation permutation{.struct_size = sizeof permutation,
                                         .dtype = "float16",
                                         .rank = 3,
                                         .shape = shape.data(),
                                         .axes = axes.data(),
                                         .source_strides = strides.data(),
                                         .destination_strides = strides.data(),
                                         .pages = &pages,
                                         .in_place = 1};
  std::array<uint16_t, 512> memory{};
  std::iota(memory.begin(), memory.end(), 0);
  const int32_t page = 2;
  const permuted_pointers pointers{.struct_size = sizeof pointers,
                                   .destination = memory.data(),
                                   .source = memory.data(),
                                   .source_pages = &page};
  ASSERT_EQ(permuted_permute_on_host_with(&permutation, &pointers), 0) << permuted_last_error();
  for (int i = 0; i < 512; ++i) {
    const bool is_turned = i >= 256 && i < 320;
    ASSERT_EQ(memory.at(i), is_turned ? 256 + i % 8 * 8 + i / 8 % 8 : i);
  }
}

}  // namespace
