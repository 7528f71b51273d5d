// Times each step of the way to a launch, beside its floor in the same run.
//
//   latency CASES.jsonl..     the cases are planned and compiled; with a GPU, launches are timed
//   too
#include <fmt/format.h>

#include <csignal>

#include "bench/timing.hpp"
#include "cli/formats/cases.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/nvrtc/search.hpp"
#include "jit/planner/planner.hpp"
#include "server/base/host.hpp"
#include "server/gpu/gpu.hpp"
#include "tests/support/cases/problems.hpp"
#include "tests/support/daemon.hpp"

namespace permuted {
namespace {

void compare(std::string_view what, const std::vector<double>& ours, std::string_view floor_name,
             const std::vector<double>& floor) {
  fmt::print("{:<26}{:>12.2f} us   {:<16}{:>12.2f} us   ratio {:.2f}\n", what, median(ours),
             floor_name, median(floor), median(ours) / median(floor));
}

void time_launches(const test::Daemon& daemon) {
  constexpr int kLaunches = 200;
  const Permutation permutation{.dtype = "float16", .shape = {8, 16, 32}, .axes = {2, 0, 1}};
  const DeviceBuffer source(kMiB);
  const DeviceBuffer destination(kMiB);
  const Owned<CUstream> stream = make_stream();
  const Client client(daemon.unix_options());
  const Kernel kernel = client.kernel(permutation);
  const LoadedKernel loaded(
      daemon.channel().get_kernel(test::kernel_request(permutation, "")).kernel(), 0);
  const Launch binding = bind_launch(loaded.config(), canonicalize(lower(permutation)));
  CUdeviceptr from = source.address();
  CUdeviceptr to = destination.address();
  Arguments arguments(binding, {as_pointer(to), as_pointer(from)});
  CUfunction function = nullptr;
  check(driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(loaded.function())),
        "get the function");

  const std::array<std::function<void()>, 3> ways{
      [&] {
        driver().cuLaunchKernel(function, binding.blocks, 1, 1, binding.threads, 1, 1, 0,
                                stream.get(), arguments.list().data(), nullptr);
      },
      [&] { kernel.launch(as_pointer(to), as_pointer(from), stream.get()); },
      [&] { client.launch(permutation, as_pointer(to), as_pointer(from), stream.get()); }};
  std::array<std::vector<double>, 3> times;
  for (int round = 0; round < 300; ++round) {
    times.at(round % 3).push_back(microseconds([&] {
                                    for (int i = 0; i < kLaunches; ++i) ways.at(round % 3)();
                                  }) /
                                  kLaunches);
    check(driver().cuStreamSynchronize(stream.get()), "run the kernels");
  }
  compare("Kernel::launch", times[1], "cuLaunchKernel", times[0]);
  compare("Client::launch", times[2], "cuLaunchKernel", times[0]);
}

HttpRequest get_kernel_request(std::string_view body) {
  return {.target = std::string(kServicePath) + "GetKernel",
          .headers = {{"Content-Type", "application/proto"}},
          .body = body};
}

void expect_success(const HttpResponse& response) {
  if (response.status != 200) throw std::runtime_error(response.body);
}

std::vector<double> time_hits(const test::Daemon& daemon, std::string_view what) {
  const std::string body =
      test::kernel_request({.dtype = "float16", .shape = {8192, 8192}}).SerializeAsString();
  const HttpRequest request = get_kernel_request(body);
  Connection connection = daemon.channel().connect();
  std::vector<double> hits;
  std::vector<double> pings;
  for (int round = 0; round < 5000; ++round) {
    hits.push_back(microseconds([&] { expect_success(connection.exchange(request)); }));
    pings.push_back(microseconds(
        [&] { expect_success(connection.exchange({.method = "GET", .target = "/healthz"})); }));
  }
  compare(what, hits, "/healthz", pings);
  return hits;
}

// A thousand clients stall in a head or a body, and every compile worker hangs.
void time_hits_beside_stalls() {
  const test::Daemon daemon(test::kNoGpu, {"--compile-workers", "1", "--header-timeout", "600"});
  const std::vector<double> alone = time_hits(daemon, "GetKernel, memory hit");
  kill(daemon.worker("compile"), SIGSTOP);
  raise_descriptor_limit();
  std::vector<Descriptor> stalled;
  for (int i = 0; i < 1000; ++i) {
    const std::string whole =
        test::raw_kernel_request({.dtype = "int8", .shape = {1 << 22, 3 + i / 10}});
    std::string why;
    write_all(stalled.emplace_back(connect_to(daemon.channel().address(), why)).get(),
              whole.substr(0, whole.size() - i % 10 * 5));
  }
  compare("The same, to one alone", time_hits(daemon, "The same, beside stalls"), "alone", alone);
}

void time_misses(const test::Daemon& daemon, const std::vector<Case>& cases) {
  InstalledNvrtc installed;
  const Nvrtc& nvrtc = installed.for_architecture();
  std::vector<double> misses;
  std::vector<double> compiles;
  for (std::size_t i = 0; i < cases.size(); i += cases.size() / 20 + 1) {
    v1::GetKernelRequest request = test::kernel_request(std::get<Permutation>(cases[i].request));
    request.set_include_source(true);
    v1::GetKernelResponse response;
    const double time = microseconds([&] { response = daemon.channel().get_kernel(request); });
    if (response.cache() != "miss") continue;
    misses.push_back(time);
    compiles.push_back(microseconds(
        [&] { std::ignore = nvrtc.compile(generated_compilation(response.source(), "sm_90")); }));
  }
  compare("GetKernel, miss", misses, "NVRTC alone", compiles);
}

void time_planning(std::string_view what, const std::vector<Permutation>& permutations) {
  const Architecture architecture = parse_architecture("sm_90");
  std::vector<double> times;
  for (const Permutation& permutation : permutations) {
    const auto plan = [&] {
      const Canonical problem = canonicalize(lower(permutation));
      choose_plan(exact_class(problem, classify(problem)), architecture);
    };
    times.push_back(median({microseconds(plan), microseconds(plan), microseconds(plan)}));
  }
  fmt::print("{:<26}{:>12.2f} us   {:<16}{:>12.2f} us\n", what, median(times), "worst",
             std::ranges::max(times));
}

// At most 40 axes can be longer than 1.
std::vector<Permutation> highest_ranks() {
  test::Random random(1);
  std::vector<Permutation> permutations;
  for (int i = 0; i < 50; ++i) {
    permutations.push_back({.dtype = random.pick({"uint8", "float32"}),
                            .shape = std::vector<Int>(kMaxRank, 1),
                            .axes = random.permutation(kMaxRank)});
    std::fill_n(permutations.back().shape.begin(), random.between(26, 40), 2);
  }
  return permutations;
}

// Each request names a GPU model of its own, so each is planned and remembered anew, but few
// compile.
void watch_memory() {
  constexpr int kRequests = 100'000;
  test::Daemon daemon;
  Connection connection = daemon.channel().connect();
  fmt::print("main process memory: idle {:.1f} MiB", test::resident_mib(daemon.process().pid()));
  for (int i = 1; i <= kRequests; ++i) {
    v1::GetKernelRequest request =
        test::kernel_request({.dtype = "float32", .shape = {i % 100 + 2, i / 1000 + 2}});
    request.set_gpu_model(std::to_string(i));
    const std::string body = request.SerializeAsString();
    expect_success(connection.exchange(get_kernel_request(body)));
    if (i % (kRequests / 4) == 0)
      fmt::print(", {:.1f} after {}", test::resident_mib(daemon.process().pid()), i);
  }
  fmt::print(" distinct requests\n");
}

void run(const std::vector<Case>& cases) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  const test::Daemon daemon(test::Environment{});
  if (daemon.channel().get_status().devices().empty()) {
    fmt::print("There is no GPU, so launches are not timed.\n");
  } else {
    use_device(0);
    time_launches(daemon);
  }
  time_hits_beside_stalls();
  time_misses(daemon, cases);
  std::vector<Permutation> permutations;
  std::ranges::transform(cases, std::back_inserter(permutations),
                         [](const Case& entry) { return std::get<Permutation>(entry.request); });
  time_planning("planning, the cases", permutations);
  time_planning("planning, rank 64", highest_ranks());
  watch_memory();
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: latency CASES..");
  permuted::run(permuted::read_cases({argv + 1, argv + argc}));
} catch (const std::exception& error) {
  std::fprintf(stderr, "latency: %s\n", error.what());
  return 1;
}
