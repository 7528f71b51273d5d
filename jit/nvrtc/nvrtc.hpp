// NVRTC, opened at run time. In the daemon only workers open it, since it is large, and a compile
// cannot be interrupted.
#pragma once

#include <permuted/internal/messages.pb.h>

#include <memory>
#include <string>
#include <vector>

namespace permuted {

// The libraries to try, in order: `named`, or else the one that $PERMUTED_NVRTC names, or else
// those in the usual places.
std::vector<std::string> nvrtc_candidates(const std::string& named = "");

class Nvrtc {
 public:
  // Takes the first that opens. Throws kFailedPrecondition, saying what to install, if none does.
  // As a guest in a user's process, it leaves that process's limits alone.
  explicit Nvrtc(const std::vector<std::string>& candidates = nvrtc_candidates(),
                 bool is_guest = false);
  ~Nvrtc();
  Nvrtc(const Nvrtc&) = delete;
  Nvrtc& operator=(const Nvrtc&) = delete;

  [[nodiscard]] const internal::CompilerLibrary& library() const { return library_; }

  // Safe from any thread. For an architecture such as "compute_75", it gives PTX in place of a
  // cubin.
  [[nodiscard]] internal::Compiled compile(const internal::Compilation& compilation) const;

 private:
  struct Functions;
  class Run;

  std::unique_ptr<Functions> functions_;
  std::vector<std::string> own_options_;  // They change no cubin, and so are in no key.
  std::string version_;
  internal::CompilerLibrary library_;
};

}  // namespace permuted
