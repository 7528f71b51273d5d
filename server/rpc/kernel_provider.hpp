#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "server/cache/kernel_cache.hpp"
#include "server/cache/tuning_store.hpp"
#include "server/plan/planner.hpp"

namespace permuted {

// What a kernel is wanted for, beside its Class.
struct Target {
  Architecture architecture;
  std::string gpu_model;             // Selects stored tuning. May be empty.
  std::optional<Strategy> strategy;  // If forced.
};

// The way from a Class to a cubin: plan, render, then the cache. For the I/O thread.
class KernelProvider {
 public:
  // What is kept of a Plan, so that a repeated request neither plans nor hashes.
  struct Blueprint {
    Recipe recipe;
    internal::Compilation compilation;
    Strategy strategy;
    bool is_tuned;
    std::string nvrtc_identity;
    Key key;
    std::chrono::steady_clock::time_point expires;  // Another daemon may have tuned it by then.
  };
  struct Provided {
    std::shared_ptr<const Blueprint> blueprint;
    KernelCache::Found found;
  };
  struct Chosen {
    Plan plan;
    bool is_tuned;
  };

  KernelProvider(asio::thread_pool& threads, Compiler& compiler, KernelCache& cache,
                 TuningStore& tuning, std::chrono::milliseconds tuning_refresh);

  Task<Provided> provide(const ProblemClass& facts, const Target& target);
  // For a Plan that the caller made.
  Task<Provided> provide(const Plan& plan, const Target& target);

  // The stored winner if there is one, or else the planner's pick.
  Task<Chosen> choose(const ProblemClass& facts, const Target& target);

  // Returns whether a cache took the record.
  Task<bool> store_winner(const Plan& plan, const std::string& gpu_model, double share);

 private:
  using Draw = std::function<Task<Chosen>()>;

  // `memo_key` is empty for a Plan that should not be remembered. `known` may be null.
  Task<Provided> obtain(std::shared_ptr<const Blueprint> known, const std::string& memo_key,
                        const Target& target, const Draw& draw);
  Task<std::shared_ptr<const Blueprint>> make_blueprint(const std::string& memo_key,
                                                        const Target& target, const Draw& draw,
                                                        std::string nvrtc_identity);
  // It may be left behind, so it owns its arguments.
  Task<std::shared_ptr<const Blueprint>> renew(std::string memo_key, ProblemClass facts,
                                               Target target, std::string nvrtc_identity);

  asio::thread_pool& threads_;
  Compiler& compiler_;
  KernelCache& cache_;
  TuningStore& tuning_;
  std::chrono::milliseconds tuning_refresh_;
  Lru<Blueprint> blueprints_;
  int tuning_epoch_ = 0;
};

void write_kernel(const KernelProvider::Provided& provided, bool with_cubin, v1::Kernel& kernel);

}  // namespace permuted
