#include "client/cuda/loaded_kernel.hpp"
#include "core/work/work.hpp"
#include "proto/wire/problem.hpp"
#include "tests/gpu/fixture.hpp"
#include "tests/support/cases/evaluations.hpp"

namespace permuted {
namespace {

std::string fault_of_evaluation(const Evaluation& evaluation, const Launcher& launch) {
  test::EvaluationArena arena(evaluation);
  const DeviceBuffer memory(arena.memory().size());
  memory.upload(0, arena.memory());
  launch(arena.addresses(as_pointer(memory.address())), nullptr);
  memory.download(0, arena.memory());
  return arena.mismatch();
}

v1::ExecuteRequest by_parts(const Request& given, const Addresses& addresses) {
  v1::ExecuteRequest request;
  write_request(given, request);
  for (const Work work(given); const OperandId id : work.operands())
    share(addresses[id], (*request.mutable_ipc()->mutable_parts())[work.view(id).name]);
  return request;
}

void expect_random_evaluations_exact(int count) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedEvaluation> cases(count);
  std::vector<const Plan*> plans;
  for (test::PlannedEvaluation& each : cases) {
    each = test::random_planned_evaluation(random, parse_architecture(architecture_of(0)));
    plans.push_back(&each.plan);
  }
  const std::vector<v1::Kernel> kernels = compile_plans(plans);
  for (int i = 0; i < count; ++i) {
    const auto& [evaluation, plan] = cases[i];
    const Launcher launch =
        make_launcher(LoadedKernel(kernels[i], 0), canonicalize(lower(evaluation)));
    EXPECT_EQ(fault_of_evaluation(evaluation, launch), "") << test::describe(evaluation) << "\n"
                                                           << to_string(plan.choice);
  }
}

TEST_F(Gpu, RandomEvaluationsMatchThePlainLoop) { expect_random_evaluations_exact(300); }

TEST_F(Gpu, ASampleOfEvaluationsMatchesThePlainLoop) { expect_random_evaluations_exact(40); }

TEST_F(Gpu, EvaluationsComeThroughTheClientAndByIpc) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 12; ++round) {
    const Evaluation evaluation = test::random_evaluation(random, 1'000'000);
    const Launcher by_client = [&](const Addresses& at, CUstream stream) {
      std::vector<const void*> arrays;
      for_each_array(evaluation, [&](OperandId id, const auto&) { arrays.push_back(at[id]); });
      round % 2 == 0 ? client_->evaluate(evaluation, at[kDestination], arrays, stream)
                     : client_->kernel(evaluation).evaluate(at[kDestination], arrays, stream);
    };
    const Launcher by_ipc = [&](const Addresses& at, CUstream) {
      std::ignore = daemon_->channel().execute(by_parts(evaluation, at));
    };
    EXPECT_EQ(fault_of_evaluation(evaluation, by_client), "") << test::describe(evaluation);
    EXPECT_EQ(fault_of_evaluation(evaluation, by_ipc), "") << test::describe(evaluation);
  }
}

TEST_F(Gpu, ExecuteByIpcQuantises) {
  const Quantization quantization{"mxfp8", "bf16", {256, 512}};
  constexpr Int kPitch = Int{256} * 512 * 2;
  std::vector<std::byte> expected(3 * kPitch);
  test::Random(1).fill(expected);
  const DeviceBuffer memory(expected.size());
  memory.upload(0, expected);
  const auto parts_at = [](void* base) {
    auto* first = static_cast<std::byte*>(base);
    return Addresses(first, QuantizedPointers{first + kPitch, first + 2 * kPitch});
  };
  std::ignore = daemon_->channel().execute(
      by_parts(Quantizing{quantization}, parts_at(as_pointer(memory.address()))));
  Work(Quantizing{quantization}).run_on_host(parts_at(expected.data()));
  std::vector<std::byte> actual(expected.size());
  memory.download(0, actual);
  EXPECT_TRUE(actual == expected);
}

TEST_F(Gpu, TuneTakesAnEvaluation) {
  const Evaluation evaluation{
      "a + tanh(b)", {{"a", "bf16", {2048, 4096}}, {"b", "bf16", {2048, 4096}, {1, 2048}}}};
  v1::TuneRequest request;
  write_request(evaluation, request);
  const v1::TuneResponse response = daemon_->channel().tune(request);
  EXPECT_GT(response.candidates_size(), 1);
  for (const auto& candidate : response.candidates()) EXPECT_EQ(candidate.fault(), "");
  EXPECT_THAT(client_->explain(evaluation).text, testing::HasSubstr("(tuned)"));
}

}  // namespace
}  // namespace permuted
