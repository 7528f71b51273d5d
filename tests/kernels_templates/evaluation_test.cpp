#include <gtest/gtest.h>

#include "jit/codegen/render.hpp"
#include "tests/emulator/planned.hpp"
#include "tests/support/cases/evaluations.hpp"

namespace permuted::emulator {
namespace {

std::string fault_of_evaluation(KernelEntry entry, const test::PlannedEvaluation& each) {
  test::EvaluationArena arena(each.evaluation);
  const Problem problem = lower(each.evaluation);
  const Canonical canonical = canonicalize(problem);
  Memory memory{arena.addresses(), arena.bytes_of(canonical.stages.lead),
                arena.bytes_of(kDestination)};
  for_each_array(each.evaluation, [&](OperandId id, const Evaluation::Input&) {
    memory.inputs.emplace_back(arena.bytes_of(id));
  });
  const Outcome outcome = emulate(entry, bind_launch(each.plan.config, canonical), memory);
  if (outcome.fault) return *outcome.fault;
  if (std::cmp_not_equal(outcome.bytes_written, problem.bytes())) return "a byte was written twice";
  return arena.mismatch();
}

class RandomEvaluations : public testing::TestWithParam<int> {};

TEST_P(RandomEvaluations, MatchThePlainLoop) {
  test::Random random(GetParam() + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedEvaluation> cases(50);
  std::vector<KernelSource> sources;
  for (test::PlannedEvaluation& each : cases) {
    each = test::random_planned_evaluation(random, hopper());
    sources.push_back({render_source(each.plan), each.plan.config.entry});
  }
  const std::vector<KernelEntry> entries = build(sources);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(fault_of_evaluation(entries[i], cases[i]), "")
        << test::describe(cases[i].evaluation) << "\n"
        << to_string(cases[i].plan.choice);
  }
}

INSTANTIATE_TEST_SUITE_P(Emulator, RandomEvaluations, testing::Range(0, 3));

}  // namespace
}  // namespace permuted::emulator
