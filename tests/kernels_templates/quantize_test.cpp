#include <fmt/format.h>
#include <gmock/gmock.h>

#include "jit/codegen/render_quantize.hpp"
#include "tests/emulator/planned.hpp"
#include "tests/support/cases/quantized.hpp"

namespace permuted::emulator {
namespace {

using test::QuantizeCase;

std::string fault_in_quantizing(const QuantizeCase& each, std::span<const KernelEntry> own,
                                Pass pass) {
  const QuantizeProblem problem = each.problem();
  test::QuantizeArena arena(each);
  const PartId codes = each.quantization.rows ? PartId::kData : PartId::kDataT;
  const PartId read = each.direction == Direction::kQuantize ? PartId::kValues : codes;
  if (problem.writes_nothing()) return arena.mismatch();
  for (const permuted::Launch& launch : bind_passes(QuantizeForm(problem), pass)) {
    const Outcome outcome =
        emulate(own[launch.entry], launch,
                {arena.pointers(arena.memory().data()), arena.bytes_of(read), arena.memory()});
    if (outcome.fault) return *outcome.fault;
  }
  return arena.mismatch();
}

std::vector<std::string> faults_in(const std::vector<QuantizeCase>& cases,
                                   const std::optional<Mutation>& mutation = std::nullopt) {
  std::vector<KernelSource> sources;
  for (const QuantizeCase& each : cases) {
    const Variant variant = each.variant();
    for (const Pass pass : variant.passes())
      sources.push_back({render_source(variant), entry_of(pass)});
  }
  const std::vector<KernelEntry> entries = build(sources, mutation);
  std::span<const KernelEntry> rest = entries;
  std::vector<std::string> faults;
  for (const QuantizeCase& each : cases) {
    const std::span own = rest.first(each.variant().passes().size());
    rest = rest.subspan(own.size());
    // These tensors are small, so they take the passes for large ones only if they are made to.
    for (const Pass pass : able_passes(QuantizeForm(each.problem()))) {
      const std::string fault = fault_in_quantizing(each, own, pass);
      if (fault.empty()) continue;
      faults.push_back(fmt::format("{} in pass {} of {}", fault, name_of(pass), each.text()));
    }
  }
  return faults;
}

class RandomQuantizations : public testing::TestWithParam<int> {};

TEST_P(RandomQuantizations, MatchTheCpuPath) {
  test::Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<QuantizeCase> cases(40);
  std::ranges::generate(cases, [&] { return test::random_quantize_case(random); });
  EXPECT_THAT(faults_in(cases), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomQuantizations, testing::Range(0, 4));

TEST(EmulatedQuantizing, StandInsMatchTheCpuPathInEachRecipe) {
  std::vector<QuantizeCase> cases = test::cases_for(Pass::kTall, {389, 136});
  std::ranges::copy(test::cases_for(Pass::kDense, {3, 7, 384}), std::back_inserter(cases));
  EXPECT_THAT(faults_in(cases), testing::IsEmpty());
}

TEST(EmulatedQuantizing, NeedsItsBarrierAndItsEdges) {
  const QuantizeCase both{
      {.recipe = "mxfp8", .dtype = "bfloat16", .shape = {130, 201}, .columns = true}};
  EXPECT_THAT(faults_in({both}), testing::IsEmpty());
  for (const Mutation& mutation : {Mutation{"quantize/writer.cuh", "barrier();", ""},
                                   Mutation{"quantize/tile.cuh", "row >= rows ?", "row > rows ?"}})
    EXPECT_THAT(faults_in({both}, mutation), testing::SizeIs(1)) << mutation.before;
}

}  // namespace
}  // namespace permuted::emulator
