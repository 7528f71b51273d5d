#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "jit/kernel_design.hpp"
#include "server/kernels/kernel_cache.hpp"
#include "server/kernels/tuning_store.hpp"

namespace permuted {

// The daemon's way from a Class to a cubin. It runs the steps of jit/ on other threads, and
// remembers their results. For the I/O thread.
class KernelProvider {
 public:
  using Design = std::shared_ptr<const KernelDesign>;
  struct Provided {
    Design design;
    KernelCache::Found found;
  };

  KernelProvider(asio::thread_pool& threads, Compiler& compiler, KernelCache& cache,
                 TuningStore& tuning, std::chrono::milliseconds tuning_refresh);

  // Unless it may compile, it throws kNotFound for a kernel that is in no cache.
  Task<Provided> provide(const KernelSpec& spec, const Target& target, bool may_compile = true);

  // For a Plan that the caller made.
  Task<Provided> provide(const Plan& plan, const Target& target);

  // The stored winner of Tune if there is one, or else the planner's pick.
  Task<ChosenPlan> choose(const KernelSpec& spec, const Target& target);

  // Returns whether a cache took the record.
  Task<bool> store_winner(const Plan& plan, const Target& target, double share,
                          bool is_for_class_tier);

 private:
  struct Remembered {
    Design design;
    std::chrono::steady_clock::time_point expires;  // Another daemon may have tuned it by then.
  };

  Task<Design> recall_or_design(const KernelSpec& spec, const Target& target,
                                const std::string& nvrtc_identity);
  // Its caller may stop waiting for it, so it owns its arguments.
  Task<Design> design_afresh(std::string memo_key, KernelSpec spec, Target target,
                             std::string nvrtc_identity);
  void remember(const std::string& memo_key, const Target& target, const Design& design);

  asio::thread_pool& threads_;
  Compiler& compiler_;
  KernelCache& cache_;
  TuningStore& tuning_;
  std::chrono::milliseconds tuning_refresh_;
  Lru<Remembered> designs_;
  int tuning_epoch_ = 0;
};

}  // namespace permuted
