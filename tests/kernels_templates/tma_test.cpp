#include "tests/emulator/tma.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "tests/emulator/planned.hpp"
#include "tests/support/cases/blocks.hpp"

namespace permuted::emulator {
namespace {

using test::Random;
using Case = test::PlannedCase;

constexpr std::string_view kImageKernel = R"(
using namespace permuted::device;
__global__ void image(const __grid_constant__ tma::TensorMap map, int x, int y, U32 bytes, short* out) {
  __shared__ tma::Barrier loaded;
  short* words = reinterpret_cast<short*>(shared::dynamic_memory());
  for (int i = 0; i < 2048; ++i) words[i] = -1;
  loaded.init();
  loaded.arrive_and_expect(bytes);
  tma::load(words, map, loaded, x, y);
  loaded.wait(0);
  for (int i = 0; i < 2048; ++i) out[i] = words[i];
}
)";

// The planned layout must say where the real GPU put each element, too.
void expect_layout_matches(const TensorMapArguments& arguments, const std::vector<int>& at,
                           const std::vector<short>& image) {
  const ComposedLayout layout = plan_tensor_map(arguments).shared_layout.value();
  for (Int row = 0; row < arguments.box[1]; ++row) {
    for (Int column = 0; column < arguments.box[0]; ++column) {
      const Int x = at[0] + column;
      const Int y = at[1] + row;
      const bool is_inside = x >= 0 && x < 128 && y >= 0 && y < 20;
      ASSERT_EQ(image.at(layout({row, column})), is_inside ? y * 128 + x + 1 : 0)
          << to_string(layout);
    }
  }
}

TEST(EmulatedTma, ReproducesTheImagesOfARealGpu) {
  alignas(128) std::array<short, 20 * 128> tensor{};
  std::iota(tensor.begin(), tensor.end(), 1);
  const KernelEntry entry = build({KernelSource{std::string(kImageKernel), "image"}})[0];
  std::ifstream file(PERMUTED_SOURCE_DIR "/tests/data/tma_images.jsonl");
  int count = 0;
  for (std::string line; std::getline(file, line); ++count) {
    const auto record = nlohmann::json::parse(line);
    const TensorMapArguments arguments{.data_type = 1,
                                       .address = tensor.data(),
                                       .dims = {128, 20},
                                       .strides = {256},
                                       .box = record["box"],
                                       .swizzle = record["swizzle"]};
    TensorMap map = encode(arguments);
    std::vector<int> at = record["at"];
    auto bytes = static_cast<unsigned>(2 * saturating_product(arguments.box));
    std::vector<short> image(2048);
    short* out = image.data();
    EXPECT_EQ(run({.entry = entry,
                   .arguments = {&map, at.data(), &at[1], &bytes, &out},
                   .shared_bytes = 4096,
                   .readable = std::as_bytes(std::span(tensor))})
                  .fault,
              std::nullopt);
    std::vector<short> expected = record["shared"];
    expected.resize(image.size(), -1);
    EXPECT_EQ(image, expected) << record["box"] << " swizzle " << record["swizzle"];
    expect_layout_matches(arguments, at, expected);
  }
  EXPECT_EQ(count, 9);
}

TEST(EmulatedTma, GeneratedFunctionsLoadFindAndStoreEachElement) {
  Random random(5 + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::BlockTrial> trials;
  std::vector<KernelSource> sources(60);
  for (KernelSource& source : sources)
    source = {trials.emplace_back(random).source(), "block_trial"};
  const std::vector<KernelEntry> entries = build(sources);
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const test::BlockTrial& trial = trials[i];
    std::vector<std::byte> source(trial.tensor_bytes());
    std::vector<std::byte> destination(trial.tensor_bytes());
    std::vector<std::byte> copy(trial.block_bytes());
    random.fill(source);
    TensorMap from = encode(plan_tensor_map(trial.descriptor_at(source.data())).arguments);
    TensorMap to = encode(plan_tensor_map(trial.descriptor_at(destination.data())).arguments);
    std::byte* out = copy.data();
    const Outcome outcome = run({.entry = entries[i],
                                 .arguments = {&from, &to, &out},
                                 .block = {test::BlockTrial::kThreads, 1, 1},
                                 .shared_bytes = static_cast<std::size_t>(trial.shared_bytes()),
                                 .readable = source,
                                 .writable = destination});
    EXPECT_EQ(outcome.fault, std::nullopt);
    EXPECT_EQ(trial.fault(source, copy, destination), "");
  }
}

class RandomTmaPlans : public testing::TestWithParam<int> {};

TEST_P(RandomTmaPlans, MatchThePlainLoop) {
  Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<Case> cases(60);
  std::ranges::generate(cases, [&] { return test::random_tma_case(random, hopper()); });
  expect_exact(cases);
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomTmaPlans, testing::Range(0, 3));

Case ragged_copy() {
  return planned({.dtype = "int8",
                  .shape = {32, 466},
                  .axes = {0, 1},
                  .source_strides = {480, 1},
                  .destination_strides = {512, 1}},
                 find_strategy("tma"));
}

Case ragged_transpose(const char* dtype = "float16") {
  return planned({.dtype = dtype,
                  .shape = {3, 203, 176},
                  .axes = {0, 2, 1},
                  .destination_strides = {176 * 208, 208, 1}},
                 find_strategy("tma"));
}

TEST(EmulatedTma, RaggedRowEndsLeaveTheirNeighboursAlone) {
  expect_exact({ragged_copy(), ragged_transpose("uint8"), ragged_transpose("float16"),
                ragged_transpose("float32"), ragged_transpose("float64")});
}

class TmaMutants : public testing::TestWithParam<Mutation> {};

TEST_P(TmaMutants, AreCaught) {
  const bool is_of_copy = GetParam().before.ends_with("wait_for_store_reads();");
  expect_caught(GetParam(), is_of_copy ? ragged_copy() : ragged_transpose());
}

INSTANTIATE_TEST_SUITE_P(
    Emulator, TmaMutants,
    testing::Values(Mutation{"strategies/tma.cuh", "loaded.wait(0);\n  transpose", "transpose"},
                    Mutation{"strategies/tma.cuh", "tma::fence();", ""},
                    Mutation{"strategies/tma.cuh", "barrier();\n  loaded", "loaded"},
                    Mutation{"strategies/tma.cuh", "fence();\n  barrier();", "fence();"},
                    Mutation{"strategies/tma.cuh",
                             "});\n  if (is_leader) tma::wait_for_store_reads();", "});"},
                    Mutation{"common/box_image.cuh", "element < extent", "element <= extent"}),
    [](const auto& param) { return std::to_string(param.index); });

}  // namespace
}  // namespace permuted::emulator
