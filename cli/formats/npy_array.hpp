#pragma once

#include "cli/formats/npy.hpp"
#include "cli/formats/outputs.hpp"

namespace permuted {

// The array of a .npy file. Its data stays in the file until it has to be changed.
class NpyArray {
 public:
  explicit NpyArray(const std::string& path);

  [[nodiscard]] const NpyHeader& header() const { return header_; }
  [[nodiscard]] std::string_view data() const { return data_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  // Makes big-endian numbers this machine's.
  void unswap();
  void put_in_c_order();

  // An output may replace it only if the file holds no more than these bytes of data. By default
  // they are the whole array.
  [[nodiscard]] Input as_input(std::optional<Int> used_bytes = std::nullopt) const;

 private:
  std::string path_;
  InputFile file_;
  NpyHeader header_;
  std::string_view data_;
  std::string changed_;
};

}  // namespace permuted
