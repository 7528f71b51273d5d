// NVRTC, opened at run time. Only workers do that: it is large, and a compile cannot be
// interrupted.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace permuted {

// The options of a compile. They are part of the cache key.
std::vector<std::string> compile_options(const std::string& arch);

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

  // Returns the cubin. The source may include the kernel templates. Safe from any thread.
  [[nodiscard]] std::string compile(const std::string& source, const std::string& arch) const;

 private:
  struct Functions;

  std::unique_ptr<Functions> functions_;
  bool has_own_cache_ = false;
  std::string identity_;
  std::string description_;
};

}  // namespace permuted
