#include "server/compile/worker_pool.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <csignal>

#include "client/posix.hpp"
#include "client/wire.hpp"
#include "core/error.hpp"
#include "server/compile/job_loop.hpp"

namespace permuted {

class WorkerPool::Worker {
 public:
  Worker(asio::io_context& io, asio::thread_pool& background, const Settings& settings)
      : background_(background), socket_(std::make_shared<Socket>(io)), deadline_(io) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail(Code::kResourceExhausted, "cannot start a {} worker: {}", settings.role,
           system_message(errno));
    }
    const Descriptor theirs(ends[1]);
    socket_->assign({}, ends[0]);
    std::vector<std::string> arguments{"permuted", "worker"};
    arguments.insert(arguments.end(), settings.arguments.begin(), settings.arguments.end());
    // Through /proc, a worker is this very program even after its file was upgraded.
    pid_ = spawn("/proc/self/exe", arguments, {theirs.get(), STDERR_FILENO, STDERR_FILENO});
  }

  ~Worker() {
    kill(pid_, SIGKILL);
    // Tearing down a GPU context takes a while.
    asio::post(background_, [pid = pid_] { wait_for_exit(pid); });
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_late() const {
    return deadline_.expiry() <= std::chrono::steady_clock::now();
  }

  // An idle worker sends nothing, so anything to read is its end.
  [[nodiscard]] bool has_died() const {
    char byte = 0;
    return recv(socket_->native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 ||
           errno != EAGAIN;
  }

  // For one that is ending. Whether it ends by its own fault, and not because it was killed.
  // Blocks.
  [[nodiscard]] bool has_crashed() const {
    siginfo_t end{};
    kill(pid_, SIGKILL);
    waitid(P_PID, pid_, &end, WEXITED | WNOWAIT);
    return end.si_code == CLD_EXITED || end.si_status == SIGSEGV || end.si_status == SIGABRT;
  }

  // Throws boost::system::system_error if the worker is gone or late.
  Task<std::string> exchange(std::string frame, std::chrono::seconds time_limit) {
    deadline_.expires_after(time_limit);
    deadline_.async_wait([socket = socket_](boost::system::error_code error) {
      if (!error) socket->shutdown(Socket::shutdown_both, error);
    });
    FrameLength length = frame.size();
    const std::array<asio::const_buffer, 2> buffers{asio::buffer(&length, sizeof length),
                                                    asio::buffer(frame)};
    co_await asio::async_write(*socket_, buffers, asio::use_awaitable);
    co_await asio::async_read(*socket_, asio::buffer(&length, sizeof length), asio::use_awaitable);
    frame.resize(length);
    co_await asio::async_read(*socket_, asio::buffer(frame), asio::use_awaitable);
    deadline_.cancel();
    co_return frame;
  }

  bool is_busy = false;

 private:
  using Socket = asio::local::stream_protocol::socket;

  asio::thread_pool& background_;
  std::shared_ptr<Socket> socket_;  // The deadline's handler may outlive the worker.
  asio::steady_timer deadline_;
  pid_t pid_;
};

WorkerPool::WorkerPool(asio::io_context& io, asio::thread_pool& background, Settings settings)
    : io_(io), background_(background), settings_(std::move(settings)), vacancy_(io) {}

WorkerPool::~WorkerPool() = default;

Task<internal::Result> WorkerPool::run(internal::Job job) {
  const auto encode = [&] { return std::exchange(job, {}).SerializeAsString(); };
  std::string frame = co_await offload(background_, encode);
  Worker* worker = co_await acquire();
  internal::Result result;
  std::string failure;
  try {
    frame = co_await worker->exchange(std::move(frame), settings_.time_limit);
    const auto decode = [&] { return result.ParseFromString(std::exchange(frame, {})); };
    if (!co_await offload(background_, decode)) fail(Code::kInternal, "its reply is malformed");
  } catch (const std::exception& exception) {
    failure = exception.what();
  }
  if (!failure.empty()) co_await give_up(worker, failure);
  release(worker, !result.worker_is_spoiled());
  if (result.has_fault()) throw from_wire(result.fault());
  co_return result;
}

Task<void> WorkerPool::give_up(Worker* worker, const std::string& why) {
  const bool is_late = worker->is_late();
  spdlog::warn("replacing {} worker {}: {}", settings_.role, worker->pid(),
               is_late ? "it is late" : why);
  const auto examine = [worker] { return worker->has_crashed(); };
  bool is_to_blame = false;
  if (!is_late && !settings_.crash_cause.empty())
    is_to_blame = co_await offload(background_, examine);
  release(worker, false);
  if (is_late) {
    fail(Code::kDeadlineExceeded, "the {} worker took over its limit of {} s{}", settings_.role,
         settings_.time_limit.count(),
         settings_.time_flag.empty() ? "" : " (" + settings_.time_flag + ")");
  }
  if (is_to_blame)
    fail(Code::kResourceExhausted, "the {} worker crashed: {}", settings_.role,
         settings_.crash_cause);
  fail(Code::kUnavailable, "the {} worker died; the next request gets a new one", settings_.role);
}

Task<WorkerPool::Worker*> WorkerPool::acquire() {
  if (waiting_ >= settings_.max_waiting) {
    fail(Code::kResourceExhausted,
         "{} jobs are already waiting for a {} worker, which is the limit", waiting_,
         settings_.role);
  }
  const Counted waiter(waiting_);
  while (true) {
    workers_.remove_if([](const Worker& worker) { return !worker.is_busy && worker.has_died(); });
    auto worker = std::ranges::find(workers_, false, &Worker::is_busy);
    if (worker == workers_.end() && std::ssize(workers_) < settings_.max_workers) {
      try {
        worker = workers_.emplace(workers_.end(), io_, background_, settings_);
      } catch (const Error&) {
        vacancy_.notify_one();
        throw;
      }
    }
    if (worker != workers_.end()) {
      worker->is_busy = true;
      co_return &*worker;
    }
    co_await vacancy_.wait();
  }
}

void WorkerPool::release(Worker* worker, bool is_reusable) {
  worker->is_busy = false;
  if (!is_reusable) workers_.remove_if([worker](const Worker& each) { return &each == worker; });
  vacancy_.notify_one();
}

void WorkerPool::dismiss_idle() {
  workers_.remove_if([](const Worker& worker) { return !worker.is_busy; });
}

std::vector<pid_t> WorkerPool::pids() const {
  std::vector<pid_t> pids;
  for (const Worker& worker : workers_) pids.push_back(worker.pid());
  return pids;
}

}  // namespace permuted
