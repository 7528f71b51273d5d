// The files that commands read and write, at any size.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

#include "core/base/integers.hpp"
#include "posix/atomic_file.hpp"

namespace permuted {

// "-", or any name for the file that standard output is.
bool is_standard_output(const std::string& path);

class Mapping {
 public:
  Mapping(int descriptor, std::size_t bytes, bool is_writable);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] std::span<char> bytes() const { return bytes_; }

 private:
  std::span<char> bytes_;
};

// A regular file is mapped; a pipe is read to its end. Standard input is read from where it stands.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  [[nodiscard]] std::string_view contents() const { return contents_; }
  // Those of a file before the position of standard input.
  [[nodiscard]] Int skipped_bytes() const { return skipped_bytes_; }
  // Whether writing to this path would replace it.
  [[nodiscard]] bool is_at(const std::string& path) const;

 private:
  std::optional<std::pair<dev_t, ino_t>> identity_;  // Of a regular file.
  Int skipped_bytes_ = 0;
  std::optional<Mapping> mapping_;
  std::string buffer_;
  std::string_view contents_;
};

// A file of known size that appears whole at commit(), or not at all. Standard output, a device or
// a pipe cannot be replaced, and gets all of the bytes at commit().
class OutputFile {
 public:
  OutputFile(const std::string& path, Int bytes);

  [[nodiscard]] std::span<char> contents() {
    return mapping_ ? mapping_->bytes() : std::span<char>(buffer_);
  }
  void commit();

 private:
  std::string path_;
  std::optional<AtomicFile> file_;
  std::optional<Mapping> mapping_;
  std::string buffer_;
};

void write_output(const std::string& path, std::string_view contents);

}  // namespace permuted
