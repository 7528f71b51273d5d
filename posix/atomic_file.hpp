#pragma once

#include <filesystem>

#include "posix/posix.hpp"

namespace permuted {

// A file that appears whole, at commit(), or not at all. Until then it has no name where the file
// system allows that, so even a killed process leaves nothing behind. Throws std::system_error.
class AtomicFile {
 public:
  static constexpr std::string_view kTemporaryPrefix = ".permuted-";

  AtomicFile(const std::filesystem::path& path, mode_t mode);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  [[nodiscard]] int descriptor() const { return file_.get(); }
  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void throw_errno() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool has_temporary_ = false;
  Descriptor file_;
};

}  // namespace permuted
