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

TEST(CRequests, EvaluateWithEachKindOfInput) {
  const std::array<int64_t, 2> shape{2, 2};
  const std::array<int64_t, 2> turned{1, 2};
  const double half = 0.5;
  const int64_t ten = 10;
  const int yes = 1;
  const std::array<permuted_input, 5> inputs{
      {{.name = "z", .value = &half, .imaginary = &half},
       {.name = "a", .dtype = "int8", .rank = 2, .shape = shape.data(), .strides = turned.data()},
       {.name = "k", .integer = &ten},
       {.name = "on", .boolean = &yes},
       {.name = "b", .dtype = "float32", .rank = 1, .shape = shape.data()}}};
  const permuted_evaluation evaluation{.struct_size = sizeof evaluation,
                                       .expression = "where(on, a * k + b, 0) + (z == 0.5 + 0.5j)",
                                       .inputs = inputs.data(),
                                       .input_count = inputs.size()};
  permuted_result described;
  ASSERT_EQ(permuted_describe_result(&evaluation, &described), 0) << permuted_last_error();
  EXPECT_STREQ(described.dtype, "float32");
  EXPECT_EQ(described.rank, 2);

  const std::array<int8_t, 4> a{1, 2, 3, 4};
  const std::array<float, 2> b{0.25, 0.5};
  const std::array<const void*, 2> arrays{a.data(), b.data()};
  std::array<float, 4> result{};
  ASSERT_EQ(permuted_evaluate_on_host(&evaluation, result.data(), arrays.data(), 2), 0);
  EXPECT_EQ(result, (std::array<float, 4>{11.25, 31.5, 21.25, 41.5}));
  EXPECT_EQ(permuted_evaluate_on_host(&evaluation, result.data(), arrays.data(), 1), 3);
}

}  // namespace
