#pragma once

#include <permuted/internal/messages.pb.h>

#include <list>

#include "server/compile/async.hpp"

namespace permuted {

// Worker processes of one kind. They start when needed, and one that dies, hangs or is spoiled
// fails its own job only. For the I/O thread.
class WorkerPool {
 public:
  struct Settings {
    std::string role;                    // For messages.
    std::vector<std::string> arguments;  // After "permuted worker".
    int max_workers = 1;
    int max_waiting = 1;
    std::chrono::seconds time_limit{};  // For one job.
    std::string time_flag;              // Sets that limit.
    // What a crash means, where a job can cause one. Empty if the job is worth another try.
    std::string crash_cause;
  };

  // `background` encodes and decodes large jobs.
  WorkerPool(asio::io_context& io, asio::thread_pool& background, Settings settings);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  // Waits its turn. Throws the job's fault, or kUnavailable if the worker died.
  Task<internal::Result> run(internal::Job job);

  // Ends the workers that have no job.
  void dismiss_idle();

  [[nodiscard]] std::vector<pid_t> pids() const;

 private:
  class Worker;

  Task<Worker*> acquire();
  // Ends the worker, and throws what its job should fail with.
  Task<void> give_up(Worker* worker, const std::string& why);
  void release(Worker* worker, bool is_reusable);

  asio::io_context& io_;
  asio::thread_pool& background_;
  Settings settings_;
  std::list<Worker> workers_;
  Condition vacancy_;
  int waiting_ = 0;
};

}  // namespace permuted
