// GetKernel, LookupKernel and Explain, on a real daemon with real NVRTC.
#include <csignal>
#include <list>
#include <set>

#include "core/base/parallel.hpp"
#include "jit/cache/disk_store.hpp"
#include "jit/cache/tuning_record.hpp"
#include "jit/planner/planner.hpp"
#include "proto/wire/kernel_config.hpp"
#include "proto/wire/problem.hpp"
#include "tests/support/daemon.hpp"
#include "tests/support/errors.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;
using test::Daemon;
using test::kernel_request;
using testing::HasSubstr;
using testing::StartsWith;

const Permutation kMatrix{.dtype = "float16", .shape = {8192, 8192}};

std::string entry_path(const Daemon& daemon, const std::string& key) {
  return daemon.directory() + "/cache/kernels/" + key.substr(0, 2) + "/" + key;
}

TEST(GetKernel, CompilesOnceThenHitsMemoryThenDisk) {
  Daemon daemon;
  const v1::GetKernelResponse first = daemon.channel().get_kernel(kernel_request(kMatrix));
  EXPECT_EQ(first.cache(), "miss");
  EXPECT_THAT(first.kernel().cubin(), StartsWith("\177ELF"));
  EXPECT_EQ(first.launch().arguments_size(), 3);
  EXPECT_EQ(Channel(daemon.tcp_options()).get_kernel(kernel_request(kMatrix)).cache(), "memory");
  daemon.restart();
  const v1::GetKernelResponse again = daemon.channel().get_kernel(kernel_request(kMatrix));
  EXPECT_EQ(again.cache(), "disk");
  EXPECT_EQ(again.kernel().cubin(), first.kernel().cubin());
  EXPECT_EQ(daemon.compiles(), 0);
}

class EveryArchitecture : public testing::TestWithParam<const char*> {};

TEST_P(EveryArchitecture, CompilesEveryTemplate) {
  const Daemon daemon;
  const Permutation wide{.dtype = "uint8", .shape = {40009, 1423, 129}, .axes = {1, 0, 2}};
  std::set<std::string> cubins;
  for (const char* strategy : {"tiled", "direct", "generic"}) {
    v1::GetKernelRequest request = kernel_request(wide, GetParam());
    request.set_strategy(strategy);
    request.set_include_source(true);
    const v1::GetKernelResponse response = daemon.channel().get_kernel(request);
    EXPECT_EQ(response.strategy(), strategy);
    EXPECT_THAT(response.source(), HasSubstr(response.kernel().recipe().entry()));
    EXPECT_THAT(response.kernel().cubin(), HasSubstr(response.kernel().recipe().entry()));
    cubins.insert(response.kernel().cubin());
  }
  cubins.insert(daemon.channel().get_kernel(kernel_request(kMatrix, GetParam())).kernel().cubin());
  EXPECT_EQ(cubins.size(), 4);
}

INSTANTIATE_TEST_SUITE_P(GetKernel, EveryArchitecture,
                         testing::Values("sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100",
                                         "sm_120"));

TEST(GetKernel, ManyIdenticalRequestsCompileOnce) {
  const Daemon daemon;
  std::atomic<int> misses = 0;
  parallel_for(800, 100, [&](Int) {
    misses += daemon.channel().get_kernel(kernel_request(kMatrix)).cache() == "miss" ? 1 : 0;
  });
  EXPECT_EQ(misses, 1);
  EXPECT_EQ(daemon.compiles(), 1);
}

TEST(GetKernel, EightDaemonsOnOneDirectoryCompileOnce) {
  const test::TemporaryDirectory shared;
  std::list<Daemon> daemons;
  for (int i = 0; i < 8; ++i)
    daemons.emplace_back(test::Environment{{"PERMUTED_CACHE_DIR", shared.path()}});
  std::vector<std::string> cubins(8);
  parallel_for(8, 8, [&](Int i) {
    cubins[i] = std::next(daemons.begin(), i)
                    ->channel()
                    .get_kernel(kernel_request(kMatrix))
                    .kernel()
                    .cubin();
  });
  std::uint64_t compiles = 0;
  for (const Daemon& daemon : daemons) compiles += daemon.compiles();
  EXPECT_EQ(compiles, 1);
  EXPECT_THAT(cubins, testing::Each(cubins[0]));
}

TEST(GetKernel, ADamagedOrSwappedEntryIsCompiledAgain) {
  Daemon daemon;
  const v1::Kernel kernel = daemon.channel().get_kernel(kernel_request(kMatrix)).kernel();
  const v1::Kernel other = daemon.channel().get_kernel(kernel_request(kMatrix, "sm_80")).kernel();
  const std::string entry = test::read_file(entry_path(daemon, kernel.key()));
  for (const std::string& damaged :
       {entry.substr(0, entry.size() / 2), test::read_file(entry_path(daemon, other.key()))}) {
    test::write_file(entry_path(daemon, kernel.key()), damaged);
    daemon.restart();
    const v1::GetKernelResponse response = daemon.channel().get_kernel(kernel_request(kMatrix));
    EXPECT_EQ(response.cache(), "miss");
    EXPECT_EQ(response.kernel().cubin(), kernel.cubin());
    EXPECT_EQ(test::read_file(entry_path(daemon, kernel.key())), entry);
  }
}

TEST(GetKernel, ABrokenCacheDirectoryFailsNoRequest) {
  const Daemon daemon;
  fs::remove_all(daemon.directory() + "/cache");
  test::write_file(daemon.directory() + "/cache", "not a directory");
  EXPECT_EQ(daemon.channel().get_kernel(kernel_request(kMatrix)).cache(), "miss");
  EXPECT_EQ(daemon.channel().get_kernel(kernel_request(kMatrix)).cache(), "memory");
}

// Two builds of a stand-in for NVRTC, whose "cubins" say which one made them.
TEST(GetKernel, EntriesOfAReplacedCompilerAreNotUsed) {
  const test::TemporaryDirectory directory;
  const auto install = [&](const std::string& build) {
    fs::remove(directory / "libnvrtc.so");
    fs::copy_file(test::program_directory() + "/mock/libnvrtc_" + build + ".so",
                  directory / "libnvrtc.so");
  };
  install("old");
  Daemon daemon(test::Environment{{"PERMUTED_NVRTC", directory / "libnvrtc.so"}});
  const auto cubin_for = [&](const char* arch) {
    return daemon.channel().get_kernel(kernel_request(kMatrix, arch)).kernel().cubin();
  };
  EXPECT_EQ(cubin_for("sm_90"), "old");
  install("new");
  daemon.restart();
  EXPECT_EQ(cubin_for("sm_90"), "new");

  // While the daemon runs, it notices with the first worker that it starts.
  install("old");
  const pid_t worker = daemon.worker("compile");
  kill(worker, SIGKILL);
  EXPECT_EQ(cubin_for("sm_80"), "old");
  EXPECT_EQ(cubin_for("sm_90"), "old");
}

TEST(GetKernel, WithoutNvrtcSaysWhatToInstall) {
  const Daemon daemon(test::Environment{{"PERMUTED_NVRTC", "/nowhere/libnvrtc.so"}});
  EXPECT_THAT([&] { return daemon.channel().get_kernel(kernel_request(kMatrix)); },
              test::fails_with(Code::kFailedPrecondition, "pip install 'permuted[cu13]'"));
  EXPECT_THAT(daemon.channel().get_status().nvrtc_fault(), HasSubstr("/nowhere"));
}

TEST(GetKernel, AnEmptyTensorNeedsNoKernel) {
  const Daemon daemon;
  const v1::GetKernelResponse response =
      daemon.channel().get_kernel(kernel_request({.dtype = "int8", .shape = {0, 3}}));
  EXPECT_FALSE(response.has_kernel());
  EXPECT_THAT(response.result_shape(), testing::ElementsAre(3, 0));
}

TEST(GetKernel, RefusesWhatItCannotHonour) {
  const Daemon daemon;
  v1::GetKernelRequest request = kernel_request(kMatrix, "");
  const auto call = [&] { return daemon.channel().get_kernel(request); };
  EXPECT_THAT(call, test::is_refused("arch", "no GPU"));
  request.set_recipe_version(99);
  EXPECT_THAT(call, test::fails_with(Code::kUnimplemented, "recipe_version: 99"));

  v1::Recipe recipe = daemon.channel().get_kernel(kernel_request(kMatrix)).kernel().recipe();
  EXPECT_TRUE(contains(from_wire(recipe).problem_class, canonicalize(lower(kMatrix))));
  recipe.set_version(3);
  EXPECT_THAT([&] { from_wire(recipe); }, test::fails_with(Code::kUnimplemented, "version 3"));
}

TEST(GetKernel, UsesAStoredWinnerForItsModelOnly) {
  Daemon daemon;
  const ProblemClass problem_class = classify(canonicalize(lower(kMatrix)));
  const Plan winner = tuning_candidates(problem_class, parse_architecture("sm_90")).back();
  ASSERT_TRUE(DiskStore(daemon.directory() + "/cache", EntryKind::kTuning, kMiB)
                  .write(tuning_key(problem_class, "Model A"),
                         make_tuning_record(problem_class, "Model A", winner.choice, 0.9)
                             .SerializeAsString()));
  daemon.restart();
  v1::ExplainRequest explain;
  v1::GetKernelRequest request = kernel_request({.dtype = "float16", .shape = {16384, 8192}});
  *explain.mutable_problem() = request.problem();
  explain.set_gpu_model("Model A");
  EXPECT_EQ(daemon.channel().explain(explain).plan(0), to_string(winner.choice));
  request.set_gpu_model("Model A");
  const v1::GetKernelResponse tuned = daemon.channel().get_kernel(request);
  request.set_gpu_model("Model B");
  const v1::GetKernelResponse plain = daemon.channel().get_kernel(request);
  EXPECT_TRUE(tuned.tuned());
  EXPECT_FALSE(plain.tuned());
  EXPECT_NE(tuned.kernel().key(), plain.kernel().key());
}

TEST(LookupKernel, FindsButNeverCompiles) {
  const Daemon daemon;
  const v1::Kernel kernel = daemon.channel().get_kernel(kernel_request(kMatrix)).kernel();
  const auto lookup = [&](const std::string& key) {
    v1::LookupKernelRequest request;
    request.set_key(key);
    return daemon.channel().lookup_kernel(request);
  };
  EXPECT_EQ(lookup(kernel.key()).cubin(), kernel.cubin());
  EXPECT_THAT([&] { lookup(std::string(64, '0')); }, test::fails_with(Code::kNotFound, "0000"));
  EXPECT_THAT([&] { lookup("../" + std::string(61, '0')); }, test::is_refused("key", "hex"));
  EXPECT_EQ(daemon.compiles(), 1);
}

TEST(Explain, SaysWhyEachOtherStrategyLost) {
  const Daemon daemon;
  v1::ExplainRequest request;
  *request.mutable_problem() = to_wire(Permutation{.dtype = "float16", .shape = {8191, 8193}});
  const v1::ExplainResponse response = daemon.channel().explain(request);
  EXPECT_EQ(response.strategy(), "tiled");
  ASSERT_EQ(response.alternatives_size(), 5);
  EXPECT_THAT(response.alternatives(0).reason(), HasSubstr("not contiguous on both sides"));
  EXPECT_THAT(response.alternatives(1).reason(), HasSubstr("predicted"));
  EXPECT_EQ(daemon.compiles(), 0);
}

}  // namespace
}  // namespace permuted
