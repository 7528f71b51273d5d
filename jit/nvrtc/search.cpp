#include "jit/nvrtc/search.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <filesystem>

#include "core/base/error.hpp"
#include "jit/nvrtc/architectures.hpp"
#include "posix/posix.hpp"

namespace permuted {
namespace {

constexpr std::array kMajorVersions{13, 12};

// Of the newest CUDA that the driver supports. With no driver, any NVRTC will do. This starts
// nothing, so a process may still fork.
int major_version_of_driver() {
  int version = 0;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) {
    const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
    if (ask == nullptr || ask(&version) != 0) version = 0;
  }
  return version == 0 ? kMajorVersions.front()
                      : std::clamp(version / 1000, kMajorVersions.back(), kMajorVersions.front());
}

}  // namespace

NvrtcSearch nvrtc_search(std::string setting) {
  if (setting.empty()) setting = environment("PERMUTED_NVRTC");
  NvrtcSearch search{.toolkits = {""}};
  if (!setting.empty()) boost::split(search.folders, setting, boost::is_any_of(":"));
  std::error_code ignored;
  if (search.folders.size() == 1 && !std::filesystem::is_directory(setting, ignored))
    return {.file = setting};
  for (const std::string& root : {environment("CUDA_HOME"), std::string(PERMUTED_BUILD_CUDA_ROOT),
                                  std::string("/usr/local/cuda")}) {
    if (!root.empty())
      search.toolkits.insert(search.toolkits.end(), {root + "/lib64", root + "/lib"});
  }
  return search;
}

std::string how_to_get_nvrtc(int major_version) {
  return fmt::format(
      "In Python, run: pip install 'permuted[cu{0}]'. Otherwise install the CUDA {0} toolkit, or "
      "set PERMUTED_NVRTC to a libnvrtc.so.{0}",
      major_version);
}

void InstalledNvrtc::list_candidates() {
  driver_major_ = major_version_of_driver();
  if (!search_.file.empty()) return untried_.push_back({search_.file, 0});
  for (const std::vector<std::string>* folders : {&search_.folders, &search_.toolkits}) {
    for (const int major : kMajorVersions) {
      for (const std::filesystem::path folder : *folders)
        untried_.push_back({folder / fmt::format("libnvrtc.so.{}", major), major});
    }
  }
  std::stable_partition(untried_.begin(), untried_.end(),
                        [&](const Candidate& each) { return each.major_version <= driver_major_; });
}

// Returns false if there is no further one.
bool InstalledNvrtc::open_next() {
  if (opened_.empty()) list_candidates();
  std::string cause;
  while (!untried_.empty()) {
    const Candidate next = std::move(untried_.front());
    untried_.pop_front();
    void* library = dlopen(next.path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      if (cause.empty()) cause = dlerror();
      continue;
    }
    opened_.emplace_back(library, is_guest_);
    untried_.remove_if([&](const Candidate& each) {
      return each.major_version == next.major_version || each.major_version > driver_major_;
    });
    return true;
  }
  if (!opened_.empty()) return false;
  fail(Code::kFailedPrecondition, "NVRTC was not found ({}). {}", cause,
       how_to_get_nvrtc(driver_major_));
}

std::vector<internal::CompilerLibrary> InstalledNvrtc::libraries() const {
  std::vector<internal::CompilerLibrary> all;
  for (const Nvrtc& nvrtc : opened_) all.push_back(nvrtc.library());
  return all;
}

const Nvrtc& InstalledNvrtc::for_architecture(std::string_view arch) {
  const std::lock_guard lock(mutex_);
  if (opened_.empty()) open_next();
  const std::optional<Architecture> architecture = find_architecture(arch);
  const Nvrtc& first = opened_.front();
  if (!architecture ||
      std::ranges::count(first.library().architectures(), architecture->number) > 0)
    return first;
  while (open_next()) {
  }
  const std::vector<internal::CompilerLibrary> all = libraries();
  return *std::next(opened_.begin(), &compiler_for(arch, all) - all.data());
}

std::vector<internal::CompilerLibrary> InstalledNvrtc::open_all() {
  const std::lock_guard lock(mutex_);
  while (open_next()) {
  }
  return libraries();
}

}  // namespace permuted
