#include "cli/formats/npy_array.hpp"

#include <numeric>

#include "core/base/error.hpp"
#include "core/cpu/host_copy.hpp"

namespace permuted {

NpyArray::NpyArray(const std::string& path)
    : path_(path),
      file_(path),
      header_(parse_npy(path, file_.contents())),
      data_(file_.contents().substr(header_.data_offset,
                                    saturating_product(header_.shape) * header_.dtype.bytes)) {
  // Some writers do not pad the header.
  if (header_.data_offset % header_.dtype.bytes != 0) data_ = changed_ = data_;
}

void NpyArray::unswap() {
  if (!header_.unswapped) return;
  header_.dtype = *std::exchange(header_.unswapped, std::nullopt);
  header_.descr = npy_descr(header_.dtype);
  const Int width = header_.dtype.bytes / (header_.dtype.name.starts_with("complex") ? 2 : 1);
  std::string swapped(data_.size(), '\0');
  host_copy(lower({.dtype = "uint8",
                   .shape = {std::ssize(data_) / width, width},
                   .axes = {0, 1},
                   .source_strides = {width, -1}}),
            {swapped.data(), data_.data() + width - 1});
  data_ = changed_ = std::move(swapped);
}

void NpyArray::put_in_c_order() {
  if (!header_.is_fortran_order) return;
  Permutation copy = header_.as_source();
  copy.axes.resize(copy.shape.size());
  std::iota(copy.axes.begin(), copy.axes.end(), 0);
  std::string ordered(data_.size(), '\0');
  host_copy(lower(copy), {ordered.data(), data_.data()});
  data_ = changed_ = std::move(ordered);
  header_.is_fortran_order = false;
}

Input NpyArray::as_input(std::optional<Int> used_bytes) const {
  const Int unread = file_.skipped_bytes() + std::ssize(file_.contents()) - header_.data_offset -
                     used_bytes.value_or(std::ssize(data_));
  if (unread == 0) return {path_, ""};
  return {path_,
          fmt::format("it would replace {}, which has {} extra bytes that are not read, such "
                      "as further arrays",
                      path_, unread)};
}

}  // namespace permuted
