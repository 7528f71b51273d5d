// NVRTC, opened at run time. In the daemon only workers open it, since it is large, and a compile
// cannot be interrupted.
#pragma once

#include <permuted/internal/messages.pb.h>

#include <memory>
#include <string>

namespace permuted {

class Nvrtc {
 public:
  // Takes the library that $PERMUTED_NVRTC names, or else the first that it finds. Throws
  // kFailedPrecondition, saying what to install, if there is none.
  Nvrtc();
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
  bool has_own_cache_ = false;
  std::string version_;
  internal::CompilerLibrary library_;
};

}  // namespace permuted
