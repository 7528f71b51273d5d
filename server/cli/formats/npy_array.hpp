#pragma once

#include "server/cli/formats/files.hpp"
#include "server/cli/formats/npy.hpp"

namespace permuted {

// The array of a .npy file. Its data stays in the file until it has to be changed.
class NpyArray {
 public:
  explicit NpyArray(const std::string& path);

  [[nodiscard]] const NpyHeader& header() const { return header_; }
  [[nodiscard]] std::string_view data() const { return data_; }
  [[nodiscard]] bool is_at(const std::string& path) const { return file_.is_at(path); }

  // Makes big-endian numbers this machine's.
  void unswap();
  void put_in_c_order();

  // Refuses an output that would replace the file, if the file holds more than these bytes of data.
  void check_replacement(const std::string& output, Int used_bytes) const;

 private:
  std::string path_;
  InputFile file_;
  NpyHeader header_;
  std::string_view data_;
  std::string changed_;
};

}  // namespace permuted
