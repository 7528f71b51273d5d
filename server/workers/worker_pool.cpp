#include "server/workers/worker_pool.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <csignal>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "posix/posix.hpp"
#include "proto/wire/fault.hpp"
#include "proto/wire/lists.hpp"
#include "server/workers/job_loop.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A GPU that is in trouble should not be handed a new context every few milliseconds.
constexpr std::chrono::milliseconds kFirstBackoff = 100ms;
constexpr std::chrono::milliseconds kLongestBackoff = 5s;

// A worker that is stuck in the driver may take any time to die, so no thread waits for it.
Task<void> reap(pid_t pid) {
  for (auto pause = 1ms; waitpid(pid, nullptr, WNOHANG) == 0; pause = std::min(2 * pause, 1000ms))
    co_await sleep_for(pause);
}

}  // namespace

class WorkerPool::Worker {
 public:
  Worker(asio::io_context& io, const Settings& settings)
      : io_(io), socket_(std::make_shared<Socket>(io)), deadline_(io) {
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
    start_detached(io_, reap(pid_));
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_late() const { return deadline_.expiry() <= Clock::now(); }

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
  Task<std::string> exchange(std::string frame, Clock::duration time_limit,
                             asio::thread_pool& background) {
    deadline_.expires_after(time_limit);
    deadline_.async_wait([socket = socket_](boost::system::error_code error) {
      if (!error) socket->shutdown(Socket::shutdown_both, error);
    });
    FrameLength length = frame.size();
    const std::array<asio::const_buffer, 2> buffers{asio::buffer(&length, sizeof length),
                                                    asio::buffer(frame)};
    co_await asio::async_write(*socket_, buffers, asio::use_awaitable);
    co_await asio::async_read(*socket_, asio::buffer(&length, sizeof length), asio::use_awaitable);
    const std::function<void()> make_room = [&] {
      std::string().swap(frame);
      frame.resize(length);
    };
    if (std::max<std::size_t>(length, frame.size()) > kMiB) {
      co_await run_on(background, make_room);
    } else {
      make_room();
    }
    co_await asio::async_read(*socket_, asio::buffer(frame), asio::use_awaitable);
    deadline_.cancel();
    co_return frame;
  }

  bool is_busy = false;

 private:
  using Socket = asio::local::stream_protocol::socket;

  asio::io_context& io_;
  std::shared_ptr<Socket> socket_;  // The deadline's handler may outlive the worker.
  asio::steady_timer deadline_;
  pid_t pid_;
};

WorkerPool::WorkerPool(asio::io_context& io, asio::thread_pool& background, Settings settings)
    : io_(io),
      background_(background),
      settings_(std::move(settings)),
      turns_(io, settings_.limits.workers) {}

WorkerPool::~WorkerPool() = default;

Task<WorkerPool::Turn> WorkerPool::wait_for_turn() {
  if (turns_.free() == 0 && turns_.waiting() >= settings_.limits.waiting) {
    fail(Code::kResourceExhausted, "the limit of {} jobs waiting for a {} worker is reached ({})",
         settings_.limits.waiting, settings_.role, settings_.waiting_flag);
  }
  co_return co_await turns_.acquire();
}

Task<internal::Result> WorkerPool::run(internal::Job job) {
  Turn turn = co_await wait_for_turn();
  co_return co_await run(std::move(turn), std::move(job));
}

Task<internal::Result> WorkerPool::run(Turn turn, internal::Job job) {
  const Turn held = std::move(turn);
  const auto encode = [&] { return std::exchange(job, {}).SerializeAsString(); };
  std::string frame = co_await offload(background_, encode);
  Worker* worker = co_await take_worker();
  internal::Result result;
  std::string failure;
  try {
    frame = co_await worker->exchange(std::move(frame), settings_.limits.time, background_);
    const auto decode = [&] { return result.ParseFromString(std::exchange(frame, {})); };
    if (!co_await offload(background_, decode)) fail(Code::kInternal, "its reply is malformed");
  } catch (const std::exception& exception) {
    failure = exception.what();
  }
  if (!failure.empty()) co_await give_up(worker, failure);
  if (result.worker_is_spoiled()) {
    replace(worker, result.fault().message());
  } else {
    worker->is_busy = false;
    next_backoff_ = 0ms;
  }
  if (result.has_fault()) throw from_wire(result.fault());
  co_return result;
}

Task<void> WorkerPool::give_up(Worker* worker, const std::string& why) {
  const bool is_late = worker->is_late();
  const auto examine = [worker] { return worker->has_crashed(); };
  bool is_to_blame = false;
  if (!is_late && !settings_.crash_cause.empty())
    is_to_blame = co_await offload(background_, examine);
  replace(worker, is_late ? "it is late" : "it has died: " + why);
  if (is_late) {
    fail(Code::kDeadlineExceeded, "the {} worker took over its limit of {} ({})", settings_.role,
         format_seconds(settings_.limits.time), settings_.time_flag);
  }
  if (is_to_blame)
    fail(Code::kResourceExhausted, "the {} worker crashed: {}", settings_.role,
         settings_.crash_cause);
  fail(Code::kUnavailable, "the {} worker died; the next request gets a new one", settings_.role);
}

// The caller has a turn, so there is an idle worker or room for one.
Task<WorkerPool::Worker*> WorkerPool::take_worker() {
  while (true) {
    replace_dead();
    auto worker = std::ranges::find(workers_, false, &Worker::is_busy);
    if (worker == workers_.end() && Clock::now() >= no_start_before_)
      worker = workers_.emplace(workers_.end(), io_, settings_);
    if (worker != workers_.end()) {
      worker->is_busy = true;
      co_return &*worker;
    }
    co_await sleep_for(no_start_before_ - Clock::now());
  }
}

void WorkerPool::replace(const Worker* worker, std::string_view why) {
  spdlog::warn("replacing {} worker {} in {}: {}", settings_.role, worker->pid(),
               format_seconds(next_backoff_), why);
  workers_.remove_if([worker](const Worker& each) { return &each == worker; });
  ++restarts_;
  no_start_before_ = Clock::now() + next_backoff_;
  next_backoff_ = std::clamp(2 * next_backoff_, kFirstBackoff, kLongestBackoff);
}

// These had answered their last job, so their successors need not wait.
void WorkerPool::replace_dead() {
  restarts_ += workers_.remove_if([this](const Worker& worker) {
    if (worker.is_busy || !worker.has_died()) return false;
    spdlog::warn("{} worker {} died while it was idle", settings_.role, worker.pid());
    return true;
  });
}

void WorkerPool::dismiss_idle() {
  workers_.remove_if([](const Worker& worker) { return !worker.is_busy; });
}

WorkerPool::Figures WorkerPool::figures() {
  replace_dead();
  Figures figures{.role = settings_.role,
                  .running = settings_.limits.workers - turns_.free(),
                  .waiting = turns_.waiting(),
                  .restarts = restarts_};
  for (const Worker& worker : workers_) figures.pids.push_back(worker.pid());
  return figures;
}

}  // namespace permuted
