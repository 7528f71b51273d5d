// The public intrinsics, and the kernels of examples/kernels.
#include "tests/support/cases/intrinsics.hpp"

#include <gmock/gmock.h>

#include <boost/algorithm/string/replace.hpp>
#include <numeric>

#include "tests/emulator/host_build.hpp"
#include "tests/emulator/tma.hpp"
#include "tests/support/system.hpp"

namespace permuted::emulator {
namespace {

TEST(EmulatedIntrinsics, GiveTheExpectedValuesInAnyThreadOrder) {
  const std::vector<test::IntrinsicCase> cases = test::intrinsic_cases();
  std::vector<KernelSource> sources;
  sources.reserve(cases.size());
  for (const test::IntrinsicCase& each : cases) sources.push_back({each.source(), each.name});
  const std::vector<KernelEntry> entries = build(sources);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (std::uint32_t seed = 0; seed < 3; ++seed) {
      std::vector<Int> out(cases[i].expected.size());
      Int* pointer = out.data();
      const Outcome outcome = run({.entry = entries[i],
                                   .arguments = {&pointer},
                                   .grid = cases[i].grid,
                                   .block = cases[i].block,
                                   .seed = seed});
      EXPECT_EQ(outcome.fault, std::nullopt) << cases[i].name;
      EXPECT_EQ(out, cases[i].expected) << cases[i].name;
    }
  }
}

TEST(EmulatedIntrinsics, ABarrierThatNotAllReachIsAFault) {
  const KernelEntry entry = build({KernelSource{
      "using namespace permuted::device; void stuck() { if (get_local_id(0) != 3) barrier(); }",
      "stuck"}})[0];
  EXPECT_THAT(run({.entry = entry, .block = {64, 1, 1}}).fault.value_or(""),
              testing::HasSubstr("only some threads"));
}

std::string example(const std::string& name) {
  return test::read_file(PERMUTED_SOURCE_DIR "/examples/kernels/" + name);
}

TEST(EmulatedExamples, Transpose) {
  int rows = 50;
  int columns = 37;
  std::vector<float> input(rows * columns);
  std::vector<float> output(input.size());
  std::iota(input.begin(), input.end(), 1.0F);
  float* from = input.data();
  float* to = output.data();
  const KernelEntry entry =
      build({KernelSource{example("transpose.cu"), "transpose<float, 16>"}})[0];
  EXPECT_EQ(run({.entry = entry,
                 .arguments = {&from, &to, &rows, &columns},
                 .grid = {3, 4, 1},
                 .block = {16, 16, 1}})
                .fault,
            std::nullopt);
  for (int i = 0; i < rows * columns; ++i)
    ASSERT_EQ(output[i % columns * rows + i / columns], input[i]);
}

TEST(EmulatedExamples, Reduce) {
  std::vector<int> values(1001);
  std::iota(values.begin(), values.end(), 0);
  int* from = values.data();
  Int count = std::ssize(values);
  int total = 0;
  int* to = &total;
  const KernelEntry entry = build({KernelSource{example("reduce.cu"), "reduce"}})[0];
  EXPECT_EQ(run({.entry = entry,
                 .arguments = {&from, &count, &to},
                 .grid = {3, 1, 1},
                 .block = {96, 1, 1}})
                .fault,
            std::nullopt);
  EXPECT_EQ(total, 500500);
}

TEST(EmulatedExamples, RowSums) {
  int rows = 50;
  std::vector<float> matrix(rows * 100);
  std::vector<float> expected(rows);
  std::vector<float> sums(rows);
  for (std::size_t i = 0; i < matrix.size(); ++i)
    expected[i / 100] += matrix[i] = static_cast<float>(i % 97);
  const TensorMapPlan plan = plan_tensor_map(TensorDescriptor{
      .base = matrix.data(), .shape = {rows, 100}, .block_shape = {32, 64}, .dtype = "float32"});
  const std::string source =
      boost::replace_first_copy(example("row_sums.cu"), "#include \"block.cuh\"",
                                plan.source + "constexpr int ROWS = 32, COLUMNS = 64;");
  TensorMap map = encode(plan.arguments);
  float* to = sums.data();
  EXPECT_EQ(run({.entry = build({KernelSource{source, "row_sums"}})[0],
                 .arguments = {&map, &rows, &to},
                 .grid = {2, 2, 1},
                 .block = {32, 1, 1},
                 .shared_bytes = static_cast<std::size_t>(plan.shared_bytes),
                 .readable = std::as_bytes(std::span(matrix))})
                .fault,
            std::nullopt);
  EXPECT_EQ(sums, expected);
}

}  // namespace
}  // namespace permuted::emulator
