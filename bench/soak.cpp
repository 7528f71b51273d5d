// Many clients against one daemon, whose workers and main process are killed at random. Fails on a
// wrong byte, an unexpected error or a hang.
//
//   soak [CLIENTS [REQUESTS]]     256 and 1,000,000 by default
//
// The main process is killed only in the first half, so that the second shows whether one process
// grows. With no GPU, the mock driver stands in for one.
#include <fmt/format.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "bench/timing.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/inventory.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/execute.hpp"
#include "tests/support/grpc_call.hpp"

namespace permuted {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kHang = 120s;
// Of an idle main process, beside one for each worker.
constexpr Int kOwnDescriptors = 20;
constexpr Int kMockCopyBytes = 4096;

void require(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(std::string(what));
}

// Each kind of request, with the check of its answer. Safe from any thread.
class Requests {
 public:
  Requests(const test::Daemon& daemon, Int problems, bool has_gpu)
      : channel_(daemon.unix_options()), over_tcp_(daemon.tcp_options()), has_gpu_(has_gpu) {
    test::Random random(1);
    for (Int i = 0; i < problems; ++i)
      problems_.push_back(test::random_permutation(random, i % 2 == 0 ? 2 * kKiB : 64 * kMiB));
  }

  void send_one(test::Random& random) {
    const Int dice = random.between(0, 999);
    if (dice < 80) return get_kernels_over_grpc(random);
    if (dice < 450) return get_kernel(problems_[random.between(0, std::ssize(problems_) - 1)]);
    if (dice < 700)
      return execute(test::random_permutation(random, dice == 450 ? kMiB : kKiB), "cpu");
    if (dice < 780) return execute_on_gpu(random);
    if (dice < 860) return look_up(random);
    if (dice < 900) return send_bad_input();
    if (dice < 930) return hang_up(random);
    if (dice < 990) return get_page(dice < 980 ? "/healthz" : "/metrics");
    if (dice < 999) return explain(test::random_permutation(random, kGiB));
    compile(random);
  }

 private:
  void get_kernel(const Permutation& permutation) {
    check_kernel(permutation, channel_.get_kernel(test::kernel_request(permutation)));
  }

  void get_kernels_over_grpc(test::Random& random) {
    const auto asked =
        std::span(problems_).subspan(random.between(0, std::ssize(problems_) - 3), 3);
    std::vector<std::string> messages;
    for (const Permutation& each : asked)
      messages.push_back(test::kernel_request(each).SerializeAsString());
    messages = test::call_over_grpc(channel_.address(), "GetKernel", messages);
    for (std::size_t i = 0; i < asked.size(); ++i) {
      v1::GetKernelResponse reply;
      require(reply.ParseFromString(messages[i]), "a gRPC reply is malformed");
      check_kernel(asked[i], reply);
    }
  }

  void check_kernel(const Permutation& permutation, const v1::GetKernelResponse& reply) {
    const Problem problem = lower(permutation);
    if (problem.elements() == 0) return;
    const Launch binding = bind_launch(from_wire(reply.kernel().recipe()), canonicalize(problem));
    require(to_wire(binding).SerializeAsString() == reply.launch().SerializeAsString(),
            "a launch is for another problem");
    check_cubin(reply.kernel().key(), reply.kernel().cubin());
  }

  // NVRTC always makes the same bytes of one source.
  void check_cubin(const std::string& key, const std::string& cubin) {
    const std::lock_guard lock(mutex_);
    require(cubin.starts_with("\177ELF") && cubins_.try_emplace(key, cubin).first->second == cubin,
            "a key has a second cubin");
  }

  void look_up(test::Random& random) {
    v1::LookupKernelRequest request;
    {
      const std::lock_guard lock(mutex_);
      const auto next = cubins_.lower_bound(fmt::format("{:04x}", random.between(0, 0xffff)));
      request.set_key(next == cubins_.end() ? std::string(64, 'f') : next->first);
    }
    try {
      check_cubin(request.key(), over_tcp_.lookup_kernel(request).cubin());
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound) throw;
    }
  }

  void execute(const Permutation& permutation, const std::string& device) const {
    const std::string fault = test::fault_of_inline_execute(over_tcp_, permutation, device);
    require(fault.empty(), fault);
  }

  void execute_on_gpu(test::Random& random) const {
    if (has_gpu_)
      return execute(problems_[2 * random.between(0, std::ssize(problems_) / 2 - 1)], "cuda:0");
    std::string bytes(kMockCopyBytes, '\0');
    random.fill(std::as_writable_bytes(std::span(bytes)));
    v1::ExecuteRequest request;
    *request.mutable_problem() = to_wire(Permutation{.dtype = "uint8", .shape = {kMockCopyBytes}});
    request.set_device("cuda:0");
    request.mutable_inline_data()->set_source(bytes);
    require(channel_.execute(request).destination() == bytes, "a reply has another's bytes");
  }

  void compile(test::Random& random) const {
    const std::string name = fmt::format("kernel_{}", random.between(0, Int{1} << 40));
    v1::CompileRequest request;
    request.set_source(fmt::format(R"(extern "C" __global__ void {}() {{}})", name));
    request.set_arch("sm_90");
    require(channel_.compile(request).cubin().find(name) != std::string::npos,
            "a cubin is of another source");
  }

  void explain(const Permutation& permutation) const {
    v1::ExplainRequest request;
    *request.mutable_problem() = to_wire(permutation);
    require(std::ranges::equal(channel_.explain(request).result_shape(),
                               test::result_shape_of(permutation)),
            "an explanation is of another problem");
  }

  void send_bad_input() const {
    try {
      std::ignore = channel_.get_kernel(test::kernel_request({.dtype = "int3", .shape = {2, 2}}));
    } catch (const Error& error) {
      if (error.code() == Code::kInvalidArgument) return;
      throw;
    }
    require(false, "bad input was accepted");
  }

  // Anywhere in its request, or before the reply.
  void hang_up(test::Random& random) const {
    const std::string whole = test::raw_kernel_request(problems_[0]);
    std::string ignored;
    const Descriptor socket = connect_to(channel_.address(), ignored);
    if (socket) write_all(socket.get(), whole.substr(0, random.between(0, 2 * std::ssize(whole))));
  }

  void get_page(const std::string& path) const {
    require(channel_.connect().exchange({.method = "GET", .target = path}).status == 200, path);
  }

  Channel channel_;
  Channel over_tcp_;
  bool has_gpu_;
  std::vector<Permutation> problems_;  // Those at even places are small.
  std::mutex mutex_;
  std::map<std::string, std::string> cubins_;  // By key. Guarded by mutex_.
};

struct Tally {
  std::atomic<Int> done = 0;
  std::atomic<Int> unavailable = 0;
  std::atomic<Int> longest_ms = 0;
  std::atomic<bool> has_ended = false;
  double halfway_mib = 0;
};

void run_client(Requests& requests, Int seed, Int count, Tally& tally) {
  test::Random random(seed);
  for (Int i = 0; i < count && !tally.has_ended; ++i, ++tally.done) {
    const auto time = static_cast<Int>(milliseconds([&] {
      try {
        requests.send_one(random);
      } catch (const Error& error) {
        if (error.code() != Code::kUnavailable) throw;
        ++tally.unavailable;
      }
    }));
    if (time > tally.longest_ms) tally.longest_ms = time;
  }
}

struct Usage {
  double mib = 0;
  Int descriptors = 0;
};

Usage report_usage(pid_t daemon, Int done) {
  const std::filesystem::directory_iterator files(fmt::format("/proc/{}/fd", daemon));
  const Usage usage{test::resident_mib(daemon), std::distance(begin(files), end(files))};
  fmt::print("after {:>9} requests: {:6.1f} MiB, {:>4} descriptors\n", done, usage.mib,
             usage.descriptors);
  return usage;
}

// Kills up to 200 times, and watches the main process.
void make_trouble(test::Daemon& daemon, Int total, Tally& tally) {
  test::Random random(0);
  const Int gap = std::max<Int>(total / 200, 100);
  std::array<int, 2> kills{};
  Clock::time_point moved = Clock::now();
  for (Int done = 0, next_kill = gap, next_report = total / 2; !tally.has_ended;) {
    std::this_thread::sleep_for(5ms);
    if (std::exchange(done, tally.done.load()) != tally.done) moved = Clock::now();
    if (Clock::now() - moved > kHang) {
      fmt::print("HANG: no request has ended for {} s\n", kHang.count());
      kill(daemon.process().pid(), SIGKILL);
      std::_Exit(EXIT_FAILURE);
    }
    for (; done >= next_report && next_report < total; next_report += total / 10) {
      const Usage usage = report_usage(daemon.process().pid(), done);
      if (next_report == total / 2) tally.halfway_mib = usage.mib;
    }
    if (done < next_kill) continue;
    next_kill = done + random.between(1, 2 * gap);
    if (done < total * 2 / 5 && (kills[0] == 0 || random.one_in(4))) {
      daemon.restart_in_place();
      ++kills[0];
    } else if (const auto workers = daemon.channel().get_status().workers(); !workers.empty()) {
      kill(workers[static_cast<int>(random.between(0, workers.size() - 1))].pid(), SIGKILL);
      ++kills[1];
    }
  }
  fmt::print("killed the main process {} times, and a worker {} times\n", kills[0], kills[1]);
}

void run(int clients, Int total) {
  const bool has_gpu = !take_inventory().devices().empty();
  test::Environment environment;
  if (!has_gpu) {
    environment = {{"LD_LIBRARY_PATH", test::program_directory() + "/mock"},
                   {"MOCK_CUDA_COPY_BYTES", std::to_string(kMockCopyBytes)}};
  }
  // Small caches, so that entries are dropped and read again all the time.
  test::Daemon daemon(environment, {"--memory-cache-size", "2MiB", "--cache-size", "12MiB"});
  setenv("PERMUTED_CONNECT_TIMEOUT", "60", 1);
  Requests requests(daemon, std::clamp<Int>(total / 2500, 10, 400), has_gpu);
  Tally tally;
  const double time = milliseconds([&] {
    const std::jthread trouble([&] { make_trouble(daemon, total, tally); });
    const std::shared_ptr<void> at_end(nullptr, [&](void*) { tally.has_ended = true; });
    parallel_for(clients, clients,
                 [&](Int i) { run_client(requests, i + 1, ceil_div(total, clients), tally); });
  });
  std::this_thread::sleep_for(1s);
  const Usage usage = report_usage(daemon.process().pid(), tally.done);
  fmt::print("the main process's memory is {:.2f} times what it was halfway\n",
             usage.mib / tally.halfway_mib);
  fmt::print(
      "{} clients and {} in {:.0f} s: no wrong byte; {} failed as unavailable; the longest took {} "
      "ms\n",
      clients, has_gpu ? "a GPU" : "the mock driver", time / 1000, tally.unavailable.load(),
      tally.longest_ms.load());
  require(usage.descriptors <= kOwnDescriptors + daemon.channel().get_status().workers_size(),
          "descriptors have leaked");
  require(tally.unavailable < total / 20, "too many requests failed for the rest to prove much");
  require(tally.longest_ms < kHang / 1ms, "a request hung");
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  permuted::run(argc > 1 ? std::stoi(argv[1]) : 256, argc > 2 ? std::stoll(argv[2]) : 1'000'000);
} catch (const std::exception& error) {
  std::fprintf(stderr, "soak: %s\n", error.what());
  return 1;
}
