// NVRTC, opened at run time. Only workers do that: it is large, and a compile cannot be
// interrupted.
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

  // Differs between any two builds of the library, even of one version.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  [[nodiscard]] const std::string& description() const { return description_; }

  // The folder of the CUDA headers that go with it. Empty if there is none.
  [[nodiscard]] const std::string& toolkit_headers() const { return toolkit_headers_; }

  // Safe from any thread.
  [[nodiscard]] internal::Compiled compile(const internal::Compilation& compilation) const;

 private:
  struct Functions;
  class Run;

  std::unique_ptr<Functions> functions_;
  bool has_own_cache_ = false;
  std::string identity_;
  std::string description_;
  std::string toolkit_headers_;
};

}  // namespace permuted
