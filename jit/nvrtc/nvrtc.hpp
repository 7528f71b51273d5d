// NVRTC, opened at run time. In the daemon only workers open it, since it is large, and a compile
// cannot be interrupted.
#pragma once

#include <permuted/internal/messages.pb.h>

#include <memory>
#include <string>
#include <vector>

namespace permuted {

class Nvrtc {
 public:
  // `library` is from dlopen. jit/nvrtc/search.hpp finds one.
  Nvrtc(void* library, bool is_guest);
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
