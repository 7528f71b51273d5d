#include "server/kernels/tuner.hpp"

#include <spdlog/spdlog.h>

#include "core/base/error.hpp"
#include "jit/requests.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/timing_job.hpp"

namespace permuted {
namespace {

// A rival must beat the planner's pick by more than timing noise. The pick's cubin is likelier to
// be shared with other Classes.
constexpr double kWorthwhileGain = 1.002;

Task<void> compile_one(KernelProvider& provider, const Plan& plan, const Target& target,
                       v1::Kernel& kernel) {
  const KernelProvider::Provided provided = co_await provider.provide(plan, target);
  write_kernel(*provided.design, *provided.found.compiled, true, kernel);
}

Task<void> compile_all(asio::io_context& io, KernelProvider& provider,
                       const std::vector<Plan>& plans, const Target& target,
                       internal::Job::Time& job) {
  Condition finished(io);
  std::size_t left = plans.size();
  std::exception_ptr failure;
  for (const Plan& plan : plans) {
    asio::co_spawn(io, compile_one(provider, plan, target, *job.add_kernels()),
                   [&](const std::exception_ptr& error) {
                     if (error) failure = error;
                     --left;
                     finished.notify_all();
                   });
  }
  while (left > 0) co_await finished.wait();
  if (failure) std::rethrow_exception(failure);
}

// Names the candidates, and returns the index of the winner.
int judge(const std::vector<Plan>& plans, v1::TuneResponse& response) {
  int winner = 0;
  for (int i = 0; i < response.candidates_size(); ++i) {
    v1::TuneResponse::Candidate& candidate = *response.mutable_candidates(i);
    candidate.set_strategy(std::string(plans.at(i).strategy().name()));
    candidate.set_description(to_string(plans.at(i).choice));
    if (!candidate.fault().empty())
      spdlog::error("{} gave {}", candidate.description(), candidate.fault());
    if (candidate.share() >
        response.candidates(winner).share() * (winner == 0 ? kWorthwhileGain : 1))
      winner = i;
  }
  const std::string& fault = response.candidates(winner).fault();
  if (!fault.empty()) fail(Code::kInternal, "no candidate was right; the first gave {}", fault);
  return winner;
}

struct Contest {
  const v1::TuneRequest& request;
  const DeviceInfo& device;
  const Target& target;
  asio::io_context& io;
  KernelProvider& provider;
  Devices& devices;

  // A small problem's exact kernel has the same candidates as its Class. A huge one, or one that
  // does not fit the free memory, is not timed itself. Then the Class's winner serves both tiers.
  [[nodiscard]] bool needs_exact_contest(const Plan& plan, const v1::TuneResponse& response) const {
    return !plan.config.is_exact() && plan.problem_class().size != SizeClass::kSmall &&
           std::ranges::equal(response.timed_shape(), shape_to_time(request_in(request)));
  }

  // Times the Plans, stores the winner, and lists it first.
  Task<v1::TuneResponse> hold(const std::vector<Plan>& plans) const {
    internal::Job job;
    *job.mutable_time()->mutable_request() = request;
    co_await compile_all(io, provider, plans, target, *job.mutable_time());
    internal::Result result = co_await devices.run(device, std::move(job));

    v1::TuneResponse response = std::move(*result.mutable_timings());
    const int index = judge(plans, response);
    const Plan& winner = plans.at(index);
    response.set_gpu_model(device.model);
    response.set_untuned_share(response.candidates(0).share());
    response.set_stored(co_await provider.store_winner(
        winner, target, response.candidates(index).share(), needs_exact_contest(winner, response)));
    auto& candidates = *response.mutable_candidates();
    candidates.SwapElements(0, index);
    std::stable_sort(candidates.pointer_begin() + 1, candidates.pointer_end(),
                     [](const auto* a, const auto* b) { return a->share() > b->share(); });
    co_return response;
  }
};

}  // namespace

// One contest is for the problem's Class, and one for its exact kernel.
Task<v1::TuneResponse> run_tuning(const v1::TuneRequest& request, asio::io_context& io,
                                  asio::thread_pool& threads, KernelProvider& provider,
                                  Devices& devices) {
  const auto check = [&] { return *Work(request_in(request)).problem(); };
  const Problem problem = co_await offload(threads, check);
  if (problem.elements() == 0)
    reject("shape: an empty tensor needs no kernel, so there is nothing to tune");
  const Strategy* strategy = parse_strategy(request.strategy());
  const DeviceName name(request.device().empty() || request.device() == "auto" ? "cuda"
                                                                               : request.device());
  const std::optional<DeviceInfo> device = co_await devices.pick(name);
  if (!device) reject("device: only a GPU can be tuned, not 'cpu'");

  const Target target{with_card(parse_architecture(device->arch), device->card), device->model,
                      strategy};
  const Contest contest{request, *device, target, io, provider, devices};
  const auto list_for_class = [&] {
    return tuning_candidates(classify(canonicalize(problem), strategy != nullptr),
                             target.architecture, strategy);
  };
  const std::vector<Plan> class_plans = co_await offload(threads, list_for_class);
  v1::TuneResponse response = co_await contest.hold(class_plans);
  if (!contest.needs_exact_contest(class_plans.front(), response)) co_return response;

  const auto list_exact = [&] {
    const Canonical canonical = canonicalize(problem);
    const KernelSpec spec = spec_for(canonical, Tier::kExact, strategy != nullptr);
    std::vector<Plan> plans =
        tuning_candidates(spec.planned_class(), target.architecture, strategy);
    for (Plan& plan : plans) plan = with_geometry(std::move(plan), canonical);
    return plans;
  };
  const std::vector<Plan> exact_plans = co_await offload(threads, list_exact);
  response = co_await contest.hold(exact_plans);
  co_return response;
}

}  // namespace permuted
