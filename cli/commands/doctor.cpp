// doctor: what a program on this machine would meet, and what to do about each fault.
#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/local_gpu.hpp"
#include "cli/formats/output.hpp"
#include "client/api/open_source.hpp"
#include "client/sources/packed_kernels.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/cpu/host_copy.hpp"
#include "server/gpu/inventory.hpp"
#include "server/gpu/testbed.hpp"

namespace permuted {
namespace {

class Examination {
 public:
  explicit Examination(const ClientOptions& options) : options_(options) {
    examine_machine();
    examine_budget();
    examine_pack();
    examine_source();
    inventory_.devices().empty() ? check_on_host() : check_on_gpu();
  }

  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<std::string> problems;

 private:
  static Permutation sample() { return {.dtype = "int16", .shape = {1000, 1237}}; }

  void examine_machine() {
    for (const auto& device : inventory_.devices())
      facts.emplace_back("GPU",
                         fmt::format("{}: {}, {}", device.name(), device.model(), device.arch()));
    if (inventory_.devices().empty()) {
      facts.emplace_back("GPU",
                         "none, so data moves on the CPU. If there should be one, see that "
                         "nvidia-smi shows it, and that CUDA_VISIBLE_DEVICES does not hide it: " +
                             inventory_.why_none());
    }
    const int version = inventory_.driver_version();
    facts.emplace_back("driver", version == 0 ? "none" : "for CUDA " + cuda_version_text(version));
  }

  void examine_budget() {
    try {
      exact_kernels_setting();
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }

  void examine_pack() {
    const std::string path = environment("PERMUTED_PACK");
    if (path.empty()) return;
    try {
      const PackedKernels pack(path);
      has_pack_ = true;
      facts.emplace_back("pack", fmt::format("{}, with {} kernels", path, pack.entries().size()));
      for (const auto& device : inventory_.devices()) {
        if (std::string misfit = pack.misfit(device.arch(), inventory_.driver_version());
            !misfit.empty())
          problems.push_back(std::move(misfit));
      }
    } catch (const Error& error) {
      problems.push_back(fmt::format("{}. Copy it again, or unset PERMUTED_PACK", error.what()));
    }
  }

  void examine_source() {
    try {
      const v1::GetStatusResponse status = open_source(options_)->get_status();
      facts.emplace_back(
          "kernels", status.pid() == 0 ? "compiled in each program's own process"
                                       : fmt::format("from {} daemon at {}",
                                                     names_a_daemon(options_) ? "the" : "a private",
                                                     fmt::join(status.addresses(), ", ")));
      examine_compiler(status);
      examine_cache(status.cache());
    } catch (const Error& error) {
      facts.emplace_back("kernels", "only the built-in ones");
      const bool lacks_daemon = server_setting(options_) != kLocalServer;
      problems.push_back(fmt::format(
          "{}{}", error.what(),
          lacks_daemon ? ". Start it, or set PERMUTED_SERVER=local to do without a daemon" : ""));
    }
  }

  // With a pack, to have no compiler may be the plan.
  void examine_compiler(const v1::GetStatusResponse& status) {
    facts.emplace_back("NVRTC", status.nvrtc().empty() ? "none" : status.nvrtc());
    if (!status.nvrtc_fault().empty() && !has_pack_) problems.push_back(status.nvrtc_fault());
    if (status.nvrtc().empty()) return;
    // The daemon may be on another machine, so it is judged against this one's driver.
    internal::CompilerLibrary nvrtc;
    nvrtc.set_major_version(std::stoi(status.nvrtc()));
    v1::GetStatusResponse health;
    write_health(inventory_, {&nvrtc, 1}, health);
    if (!names_a_daemon(options_) && health.mismatches().empty())
      *health.mutable_mismatches() = status.mismatches();
    problems.insert(problems.end(), health.mismatches().begin(), health.mismatches().end());
    can_compile_ = health.mismatches().empty();
  }

  void examine_cache(const v1::GetStatusResponse::Cache& cache) {
    facts.emplace_back("cache", cache.directory().empty() ? "none" : cache.directory());
    if (!cache.disk_fault().empty() && can_compile_) {
      problems.push_back(
          fmt::format("no kernel is kept on disk: {}. Set PERMUTED_CACHE_DIR to a folder that only "
                      "you can write",
                      cache.disk_fault()));
    }
    if (!cache.remote().empty()) facts.emplace_back("remote", cache.remote());
    if (!cache.remote_fault().empty())
      problems.push_back(fmt::format(
          "the remote cache is failing: {}. Check PERMUTED_REMOTE_CACHE and its password",
          cache.remote_fault()));
  }

  void note_check(const std::string& place, const std::string& fault) {
    facts.emplace_back(
        "check", fmt::format("a transpose {} {}", place, fault.empty() ? "is right" : "FAILED"));
    if (!fault.empty()) problems.push_back(fmt::format("a transpose {}: {}", place, fault));
  }

  void check_on_host() {
    const Int rows = sample().shape[0];
    const Int columns = sample().shape[1];
    std::vector<std::int16_t> source(rows * columns);
    std::vector<std::int16_t> expected(source.size());
    for (Int i = 0; i < rows * columns; ++i)
      expected[i % columns * rows + i / columns] = source[i] = static_cast<std::int16_t>(i);
    std::vector<std::int16_t> result(source.size());
    host_copy(lower(sample()), {result.data(), source.data()});
    note_check("on the CPU", result == expected ? "" : std::string(kReportIt));
  }

  void check_on_gpu() {
    const std::string place = fmt::format("on {} by a {} kernel", inventory_.devices(0).name(),
                                          can_compile_ ? "compiled" : "built-in");
    try {
      const int device = open_local_gpu(DeviceName("auto")).device.value().ordinal;
      const Problem problem = lower(sample());
      Launcher launch =
          make_built_in_launcher(canonicalize(problem), device, built_in_image_for(device));
      if (can_compile_) {
        launch = [kernel = Client(options_).kernel(sample())](const Addresses& addresses,
                                                              CUstream stream) {
          kernel.launch(addresses[kDestination], addresses[kSource], stream);
        };
      }
      Testbed testbed;
      testbed.load(problem);
      const std::string fault = testbed.fault_of(launch);
      note_check(place, fault.empty() ? "" : fmt::format("{}; {}", fault, kReportIt));
    } catch (const Error& error) {
      note_check(place, error.what());
    }
  }

  static constexpr std::string_view kReportIt =
      "its result is wrong. Do not use permuted on this machine, and report this output";

  ClientOptions options_;
  internal::Inventory inventory_ = take_inventory();
  bool has_pack_ = false;
  bool can_compile_ = false;
};

}  // namespace

void doctor_command(const CommonOptions& common) {
  const Examination examination(common.client);
  if (common.json) {
    Json object{{"problems", examination.problems}};
    for (const auto& [name, value] : examination.facts) object[name].push_back(value);
    fmt::print("{}\n", to_line(object));
  } else {
    for (const auto& [name, value] : examination.facts) print_field(name, value);
    for (const std::string& problem : examination.problems) print_field("PROBLEM", problem);
  }
  if (const std::size_t count = examination.problems.size(); count > 0)
    fail(Code::kFailedPrecondition, "found {} problem{}", count, count == 1 ? "" : "s");
}

}  // namespace permuted
