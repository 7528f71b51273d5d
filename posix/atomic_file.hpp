#pragma once

#include <filesystem>

#include "posix/posix.hpp"

namespace permuted {

// A file that appears whole, at commit(), or not at all. Until then it has no name where the file
// system allows that, so even a killed process leaves nothing behind. Throws std::system_error.
class AtomicFile {
 public:
  static constexpr std::string_view kTemporaryPrefix = ".permuted-";

  // It is written in `staging`, a folder on the same file system. By default that is its own.
  AtomicFile(const std::filesystem::path& path, mode_t mode, std::filesystem::path staging = {});
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  [[nodiscard]] int descriptor() const { return file_.get(); }
  // The name that it has, or will have, just before commit().
  [[nodiscard]] const std::filesystem::path& temporary() const { return temporary_; }
  void write(std::string_view bytes);
  // The part of commit() that needs room on the disk. It changes no file of the user's.
  void stage();
  void commit();

 private:
  [[noreturn]] void throw_errno() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool has_temporary_ = false;
  Descriptor file_;
};

}  // namespace permuted
