#include "server/gpu/timing_job.hpp"

#include <numeric>

#include "client/cuda/loaded_kernel.hpp"
#include "core/base/error.hpp"
#include "core/lower/evaluation.hpp"
#include "core/lower/resize.hpp"
#include "core/work/work.hpp"
#include "proto/wire/lists.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/testbed.hpp"

namespace permuted {
namespace {

// A larger problem runs no differently, and takes longer to check.
constexpr Int kAmpleBytes = 2 * kGiB;
// For the kernels and graphs, and to leave the GPU's other users some.
constexpr Int kSpareBytes = 32 * kMiB;
// The best few are timed again, longer, so that luck does not pick the winner.
constexpr std::size_t kFinalists = 4;
constexpr int kFinalBursts = 15;

Problem problem_in(const Request& request) { return *Work(request).problem(); }

Request with_extent(Request request, std::size_t axis, Int extent) {
  if (auto* permutation = std::get_if<Permutation>(&request)) {
    permutation->shape[axis] = extent;
    return request;
  }
  auto& example = std::get<Evaluation>(request);
  example.shape = shape_of_result(example);
  Evaluation member = example;
  member.shape[axis] = extent;
  follow_shape(example, {.is_anew = true}, member);
  return member;
}

// Tries to take a quarter or so off one axis, keeping its low bits so that strides stay as aligned.
bool shrink_axis(Request& request, std::size_t axis, const ProblemClass& problem_class) {
  const Int extent = shape_to_time(request)[axis];
  const Int before = Testbed::bytes_needed(problem_in(request));
  for (const Int cut : {extent / 4 / 128 * 128, extent / 2, extent / 4}) {
    try {
      const Request smaller = with_extent(request, axis, extent - cut);
      const Problem problem = problem_in(smaller);
      if (Testbed::bytes_needed(problem) < before &&
          classify(canonicalize(problem)) == problem_class) {
        request = smaller;
        return true;
      }
    } catch (const Error&) {
      // A pattern's sizes do not divide this extent.
    }
  }
  return false;
}

Int free_room() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(driver().cuMemGetInfo(&free_bytes, &total_bytes), "query free memory");
  return static_cast<Int>(free_bytes) - kSpareBytes;
}

Request fit_into(Int room, const Request& request) {
  Request fitted = shrink_within_class(request, std::min(room, kAmpleBytes));
  if (const Int needed = Testbed::bytes_needed(problem_in(fitted)); needed > room) {
    fail(Code::kResourceExhausted,
         "tuning needs {} MiB of GPU memory for the smallest problem of this Class, but {} MiB are "
         "free",
         ceil_div(needed + kSpareBytes, kMiB), (room + kSpareBytes) / kMiB);
  }
  return fitted;
}

}  // namespace

std::vector<Int> shape_to_time(const Request& request) {
  const auto* evaluation = std::get_if<Evaluation>(&request);
  return evaluation != nullptr ? shape_of_result(*evaluation)
                               : std::get<Permutation>(request).shape;
}

Request shrink_within_class(Request request, Int max_bytes) {
  const ProblemClass problem_class = classify(canonicalize(problem_in(request)));
  std::vector<std::size_t> axes(shape_to_time(request).size());
  std::iota(axes.begin(), axes.end(), 0);
  while (Testbed::bytes_needed(problem_in(request)) > max_bytes) {
    const std::vector<Int> shape = shape_to_time(request);
    std::ranges::stable_sort(axes, std::greater(), [&](std::size_t axis) { return shape[axis]; });
    if (std::ranges::none_of(
            axes, [&](std::size_t axis) { return shrink_axis(request, axis, problem_class); }))
      break;
  }
  return request;
}

v1::TuneResponse time_kernels(const internal::Job::Time& job, int device) {
  const Int room = free_room();
  const Request request = fit_into(room, request_in(job.request()));
  const Problem problem = problem_in(request);
  const Canonical canonical = canonicalize(problem);
  Testbed testbed;
  testbed.load(problem, room);

  v1::TuneResponse response;
  assign(response.mutable_timed_shape(), shape_to_time(request));
  std::vector<std::pair<v1::TuneResponse::Candidate*, Launcher>> right;
  for (const v1::Kernel& message : job.kernels()) {
    const Launcher launch = make_launcher(LoadedKernel(message, device), canonical);
    v1::TuneResponse::Candidate* candidate = response.add_candidates();
    candidate->set_fault(testbed.fault_of(launch));
    if (!candidate->fault().empty()) continue;
    candidate->set_seconds(testbed.time(launch));
    right.emplace_back(candidate, launch);
  }
  std::ranges::stable_sort(right, {}, [](const auto& entry) { return entry.first->seconds(); });
  for (std::size_t i = 0; i < std::min(kFinalists, right.size()); ++i) {
    right[i].first->set_seconds(testbed.time(right[i].second, kFinalBursts));
  }
  const double copy_seconds = testbed.time_copy(kFinalBursts);
  for (auto& [candidate, launch] : right) candidate->set_share(copy_seconds / candidate->seconds());
  return response;
}

}  // namespace permuted
