// How much sooner a new process has a user's kernel from the daemon than from NVRTC. Needs a GPU.
//
//   second_process KERNEL.cu NAME
#include <fmt/core.h>

#include "bench/timing.hpp"
#include "client/api/program.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/nvrtc/search.hpp"
#include "server/gpu/gpu.hpp"
#include "tests/support/daemon.hpp"

namespace permuted {
namespace {

constexpr int kRuns = 9;

// CUDA's own start is not counted: a process pays it either way.
void fetch(const ProgramSource& source) {
  use_device(0);
  std::optional<Program> program;
  const double fetching = milliseconds([&] { program = Client().compile(source); });
  const double loading =
      milliseconds([&] { std::ignore = program->function(source.name_expressions[0]); });
  fmt::print("{} {}\n", fetching, loading);
}

void compare(const std::vector<std::string>& command, const ProgramSource& source) {
  const test::Daemon daemon(test::Environment{});
  std::vector<double> fetches;
  std::vector<double> totals;
  std::vector<double> compiles;
  InstalledNvrtc installed;
  const Nvrtc& nvrtc = installed.for_architecture();
  const auto compilation =
      users_compilation(compile_request(source), architecture_of(0), nvrtc.library());
  // The first run fills the cache, and warms NVRTC up.
  for (int run = 0; run <= kRuns; ++run) {
    const test::Finished child = test::run(
        command, {{"PERMUTED_SERVER", daemon.unix_options().server}, {"SECOND_PROCESS", "1"}});
    if (child.exit_code != 0) throw std::runtime_error(child.errors);
    const double compiling = milliseconds([&] { std::ignore = nvrtc.compile(compilation); });
    if (run == 0) continue;
    std::size_t end = 0;
    fetches.push_back(std::stod(child.output, &end));
    totals.push_back(fetches.back() + std::stod(child.output.substr(end)));
    compiles.push_back(compiling);
  }
  fmt::print(
      "NVRTC, warm: {:.1f} ms\nfrom the daemon: {:.3f} ms, {:.0f} times faster\nand loaded: {:.3f} "
      "ms, {:.0f} times faster\n",
      median(compiles), median(fetches), median(compiles) / median(fetches), median(totals),
      median(compiles) / median(totals));
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: second_process KERNEL.cu NAME");
  permuted::ProgramSource source = permuted::read_program_source(argv[1]);
  source.name_expressions = {argv[2]};
  permuted::environment("SECOND_PROCESS").empty() ? permuted::compare({argv, argv + argc}, source)
                                                  : permuted::fetch(source);
} catch (const std::exception& error) {
  std::fprintf(stderr, "second_process: %s\n", error.what());
  return 1;
}
