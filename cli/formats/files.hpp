// The files that commands read, at any size.
#pragma once

#include <optional>
#include <span>

#include "core/base/integers.hpp"
#include "posix/posix.hpp"

namespace permuted {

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

 private:
  Int skipped_bytes_ = 0;
  std::optional<Mapping> mapping_;
  std::string buffer_;
  std::string_view contents_;
};

}  // namespace permuted
