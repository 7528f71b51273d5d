#pragma once

#include <permuted/internal/messages.pb.h>

#include <list>

#include "server/base/async.hpp"
#include "server/workers/limits.hpp"

namespace permuted {

// Worker processes of one kind. They start when needed, and one that dies, hangs or is spoiled
// fails its own job only. If its successor fails too, each further one starts later. For the I/O
// thread.
class WorkerPool {
 public:
  struct Settings {
    std::string role;                    // For messages.
    std::vector<std::string> arguments;  // After "permuted worker".
    PoolLimits limits;
    std::string waiting_flag;  // These two set those limits.
    std::string time_flag;
    // What a crash means, where a job can cause one. Empty if the job is worth another try.
    std::string crash_cause;
  };
  struct Figures {
    std::string role;
    std::vector<pid_t> pids;
    int running = 0;
    int waiting = 0;
    std::uint64_t restarts = 0;  // Workers that were lost, and whose place a new one takes.
  };
  // The right to run one job.
  using Turn = Semaphore::Permit;

  // `background` encodes and decodes large jobs.
  WorkerPool(asio::io_context& io, asio::thread_pool& background, Settings settings);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  // Throws kResourceExhausted if too many are waiting.
  Task<Turn> wait_for_turn();

  // Throws the job's fault, or kUnavailable if the worker died.
  Task<internal::Result> run(Turn turn, internal::Job job);
  Task<internal::Result> run(internal::Job job);

  // Ends the workers that have no job.
  void dismiss_idle();

  [[nodiscard]] Figures figures();

 private:
  class Worker;

  Task<Worker*> take_worker();
  // Ends the worker, and throws what its job should fail with.
  Task<void> give_up(Worker* worker, const std::string& why);
  void replace(const Worker* worker, std::string_view why);
  void replace_dead();

  asio::io_context& io_;
  asio::thread_pool& background_;
  Settings settings_;
  std::list<Worker> workers_;
  Semaphore turns_;
  std::uint64_t restarts_ = 0;
  std::chrono::milliseconds next_backoff_{};
  std::chrono::steady_clock::time_point no_start_before_;
};

}  // namespace permuted
