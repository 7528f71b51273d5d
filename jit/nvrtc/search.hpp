// The one search for NVRTC, for the daemon and for a process with none.
#pragma once

#include <list>
#include <mutex>

#include "jit/nvrtc/nvrtc.hpp"

namespace permuted {

// Where NVRTC may be.
struct NvrtcSearch {
  std::string file;                   // If it is set, nothing else is tried.
  std::vector<std::string> folders;   // The user's or the framework's.
  std::vector<std::string> toolkits;  // Tried after those. An empty one is the loader's path.
};

// `setting` is a file, or folders with colons between them. By default it is $PERMUTED_NVRTC.
NvrtcSearch nvrtc_search(std::string setting = "");

// A sentence for an error.
std::string how_to_get_nvrtc(int major_version);

// The NVRTCs of this machine, at most one of each major version. Each is opened when it is first
// needed. One that is too new for the driver counts only if there is no other. Safe from any
// thread. Throws kFailedPrecondition, saying what to install, if there is none.
class InstalledNvrtc {
 public:
  // As a guest in a user's process, NVRTC leaves that process's limits alone.
  explicit InstalledNvrtc(NvrtcSearch search = nvrtc_search(), bool is_guest = false)
      : search_(std::move(search)), is_guest_(is_guest) {}

  // As compiler_for() chooses. With no architecture, the preferred one.
  const Nvrtc& for_architecture(std::string_view arch = "");
  std::vector<internal::CompilerLibrary> open_all();

 private:
  struct Candidate {
    std::string path;
    int major_version;  // Zero for a file that the user named.
  };

  void list_candidates();
  bool open_next();
  [[nodiscard]] std::vector<internal::CompilerLibrary> libraries() const;

  NvrtcSearch search_;
  bool is_guest_;
  std::mutex mutex_;  // Guards the rest.
  int driver_major_ = 0;
  std::list<Candidate> untried_;
  std::list<Nvrtc> opened_;
};

}  // namespace permuted
