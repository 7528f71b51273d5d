#include "client/tiers/batch.hpp"

#include <future>

#include "core/base/parallel.hpp"
#include "core/base/quiet_thread.hpp"

namespace permuted {
namespace {

// The threads may outlive the call.
struct BatchJob {
  SharedSource source;
  std::vector<v1::GetKernelRequest> requests;
  std::atomic<bool> is_given_up = false;
  std::promise<Batch> result{};

  void run() {
    Batch batch;
    batch.kernels.resize(requests.size());
    try {
      parallel_for(std::ssize(requests), kParallelRequests, [&](Int i) {
        if (!is_given_up)
          batch.kernels[i] = std::move(*source->get_kernel(requests[i]).mutable_kernel());
      });
    } catch (...) {
      batch.failure = std::current_exception();
    }
    result.set_value(std::move(batch));
  }
};

}  // namespace

Batch fetch_batch(const KernelSource& source, std::vector<v1::GetKernelRequest> requests,
                  const std::function<void()>& while_waiting) {
  if (requests.empty()) return {};
  const auto job = std::make_shared<BatchJob>();
  job->requests = std::move(requests);
  std::future<Batch> future = job->result.get_future();
  try {
    job->source = source.for_background();
    start_quiet_thread([job] { job->run(); });
    while (future.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (while_waiting) while_waiting();
    }
  } catch (...) {
    job->is_given_up = true;
    return {std::vector<std::optional<v1::Kernel>>(job->requests.size()), std::current_exception()};
  }
  return future.get();
}

}  // namespace permuted
