#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/cases/tensor_maps.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

using test::is_refused;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

template <class Form>
std::vector<std::string> rules_of(const Form& form, std::string_view arch = "sm_90") {
  std::vector<std::string> rules;
  for (const BrokenRule& broken : check_tensor_map(form, arch)) rules.push_back(broken.rule);
  return rules;
}

TensorDescriptor matrix(std::vector<Int> block, const char* dtype = "float16") {
  return {.shape = {4096, 4096}, .block_shape = std::move(block), .dtype = dtype};
}

TEST(TensorMapRules, AgreeWithARealDriver) {
  std::ifstream file(PERMUTED_SOURCE_DIR "/tests/data/tensor_maps.jsonl");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    const auto record = nlohmann::json::parse(line);
    const TensorMapArguments arguments{.data_type = record["type"],
                                       .address = as_pointer(kMiB + record["address"].get<Int>()),
                                       .dims = record["dims"],
                                       .strides = record["strides"],
                                       .box = record["box"],
                                       .element_strides = record["steps"],
                                       .interleave = record["interleave"],
                                       .swizzle = record["swizzle"],
                                       .oob_fill = record["fill"]};
    EXPECT_EQ(test::driver_should_accept(arguments, "sm_90"), record["ok"]) << line;
  }
  EXPECT_EQ(count, 400);
}

TEST(TensorMapRules, EachBrokenOneComesWithItsValueAndAFix) {
  const TensorDescriptor bad{.base = as_pointer(0x100C),
                             .shape = {128, 1733},
                             .block_shape = {48, 2},
                             .dtype = "int32",
                             .padding = "nan"};
  EXPECT_THAT(rules_of(bad), UnorderedElementsAre("address-alignment", "stride-alignment",
                                                  "block-power-of-two", "box-row", "nan-fill"));
  EXPECT_THAT(
      [&] { plan_tensor_map(bad); },
      is_refused("5 rules", "12 modulo 16", "0x1000 or 0x1010", "strides[0]: 1733 makes 6932 bytes",
                 "pad it to 1736", "use 32 or 64", "pad it to 4"));
}

TEST(TensorMapRules, AreTritons) {
  EXPECT_THAT(rules_of(matrix({64})), ElementsAre("equal-ranks"));
  EXPECT_THAT(rules_of(matrix({2048, 1024})), ElementsAre("block-elements"));
  EXPECT_THAT(rules_of(matrix({8, 8}, "complex128")), ElementsAre("data-type"));
  EXPECT_THAT(rules_of(matrix({8, 8}), "sm_89"), ElementsAre("architecture"));
  EXPECT_THAT(rules_of(TensorDescriptor{.dtype = "int8"}), ElementsAre("rank"));
  const std::vector<Int> six{1, 1, 1, 1, 1, 16};
  EXPECT_THAT(rules_of(TensorDescriptor{.shape = six, .block_shape = six, .dtype = "int8"}),
              ElementsAre("rank"));
  const TensorDescriptor transposed{
      .shape = {64, 0}, .strides = {1, 64}, .block_shape = {8, 8}, .dtype = "float16"};
  EXPECT_THAT(rules_of(transposed),
              UnorderedElementsAre("extent", "stride-alignment", "contiguous"));
}

TEST(TensorMapRules, ABoxMayNotBeWiderThanItsSwizzle) {
  TensorMapArguments arguments{
      .data_type = 6, .dims = {96, 8}, .strides = {192}, .box = {48, 8}, .swizzle = 1};
  EXPECT_THAT([&] { plan_tensor_map(arguments); },
              is_refused("48 makes 96 bytes", "32-byte swizzle", "use 16, or the 128-byte"));
  arguments.swizzle = 4;
  EXPECT_THAT(rules_of(arguments), ElementsAre("architecture"));
  EXPECT_THAT(rules_of(arguments, "sm_100"), IsEmpty());
}

TEST(TensorMapRules, IncludeThoseThatOnlyTheDriverKnows) {
  TensorMapArguments arguments{
      .dims = {999, 999, 999}, .strides = {1024, kMiB}, .box = {16, 114, 128}};
  EXPECT_THAT(rules_of(arguments), IsEmpty());
  arguments.box[1] = 115;
  EXPECT_THAT(rules_of(arguments), ElementsAre("box-bytes"));
  arguments.box = {24, 2, 2};
  arguments.interleave = 1;
  EXPECT_THAT(rules_of(arguments), ElementsAre("box-row"));
}

TEST(TensorMapRules, SurviveAnyNumbers) {
  test::Random random(4);
  const auto wild = [&](Int count) {
    std::vector<Int> list(count);
    std::ranges::generate(list, [&] {
      return random.pick<Int>({std::numeric_limits<Int>::min(), -1, 0, 1, 16, 16, 64, 64, kGiB,
                               std::numeric_limits<Int>::max()});
    });
    return list;
  };
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    const Int rank = random.between(0, 6);
    const TensorDescriptor descriptor{.shape = wild(rank),
                                      .strides = wild(random.pick<Int>({0, rank})),
                                      .block_shape = wild(rank),
                                      .dtype = random.pick({"uint8", "float64"})};
    check_tensor_map(TensorMapArguments{.data_type = random.pick({-1, 0, 13, 15}),
                                        .dims = wild(rank),
                                        .strides = wild(std::max<Int>(rank - 1, 0)),
                                        .box = wild(rank),
                                        .element_strides = wild(rank)});
    if (!check_tensor_map(descriptor).empty()) continue;
    ++accepted;
    EXPECT_THAT(rules_of(plan_tensor_map(descriptor).arguments), IsEmpty());
  }
  EXPECT_GT(accepted, 50);
}

TEST(TensorMapPlan, GivesTheDriversArgumentsAndTheSharedLayout) {
  const TensorMapPlan plan = plan_tensor_map(matrix({128, 64}));
  EXPECT_EQ(test::describe(plan.arguments),
            "type=6 address=0x0 dims=(4096,4096) strides=(8192) box=(64,128) steps=(1,1) "
            "interleave=0 swizzle=3 l2=2 fill=0");
  EXPECT_EQ(to_string(*plan.shared_layout), "SW_3_3_3 o 0 o (128, 64):(64, 1)");
  EXPECT_EQ(plan.shared_bytes, 16384);
  EXPECT_EQ(plan.shared_alignment, 1024);
  EXPECT_THAT(plan.warnings, IsEmpty());
}

TEST(TensorMapPlan, SplitsALargeBlockIntoTallColumns) {
  const TensorMapPlan plan = plan_tensor_map(matrix({512, 128}));
  EXPECT_THAT(plan.arguments.box, ElementsAre(64, 256));
  EXPECT_THAT(plan.boxes, ElementsAre(2, 2));
  EXPECT_EQ(to_string(*plan.shared_layout), "SW_3_3_3 o 0 o (512, (64, 2)):(64, (1, 32768))");
  EXPECT_THAT(plan_tensor_map(matrix({512, 256})).warnings, ElementsAre(HasSubstr("262144 bytes")));
}

TEST(TensorMapPlan, TheHelpersChooseTheSwizzleAsTritonDoes) {
  const auto swizzle = [](Int rows, Int columns, Int bytes) {
    return plan_tensor_map(make_2d_descriptor(nullptr, 1024, 1024, rows, columns, bytes))
        .swizzle_bytes;
  };
  EXPECT_THAT((std::array{swizzle(4, 64, 2), swizzle(8, 8, 2), swizzle(8, 32, 1), swizzle(8, 32, 2),
                          swizzle(64, 64, 4)}),
              ElementsAre(0, 0, 32, 64, 128));
  const TensorMapPlan line = plan_tensor_map(make_1d_descriptor(nullptr, 1001, 512, 4));
  EXPECT_EQ(line.arguments.data_type, 2);
  EXPECT_THAT(line.boxes, ElementsAre(2));
  EXPECT_THAT(line.warnings, ElementsAre(HasSubstr("overwrites the 12 bytes")));
  EXPECT_THAT([] { make_1d_descriptor(nullptr, 64, 64, 3); }, is_refused("element_bytes"));
}

TEST(TensorMapPlan, ANameStaysAName) {
  EXPECT_THAT(plan_tensor_map(matrix({8, 8}), "sm_90", "keys").source,
              HasSubstr("namespace keys {"));
  EXPECT_THAT([] { plan_tensor_map(matrix({8, 8}), "sm_90", "a {} #include"); },
              is_refused("name", "identifier"));
}

}  // namespace
}  // namespace permuted
