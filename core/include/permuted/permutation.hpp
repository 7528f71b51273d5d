#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace permuted {

/// A change of layout, in NumPy's terms: shapes are outermost first, and strides count elements.
/// Pointers that go with it address the element at index zero, also when strides are negative.
struct Permutation {
  /// A NumPy or PyTorch name, such as "float16" or "bf16".
  std::string dtype{};
  /// The shape of the source.
  std::vector<std::int64_t> shape{};

  /// As in numpy.transpose. With neither axes nor a pattern, a matrix is transposed.
  std::vector<std::int64_t> axes{};
  /// An einops `rearrange` or `repeat` pattern, such as "b h w c -> b c h w".
  std::string pattern{};
  /// The extents of pattern axes that the shape does not settle.
  std::map<std::string, std::int64_t> sizes{};

  /// One for each axis of the source; zero and negative ones are allowed. Empty means dense.
  std::vector<std::int64_t> source_strides{};
  /// One for each axis of the result. Empty means dense.
  std::vector<std::int64_t> destination_strides{};

  /// Powers of two that divide the pointers, in bytes. Zero means a fresh allocation (256).
  std::int64_t source_alignment = 0;
  std::int64_t destination_alignment = 0;

  /// In place of strides: a CuTe layout with a top-level mode for each axis, as parse_layout takes
  /// it. With a layout the shape may be left empty, and axes keep their order by default.
  std::string source_layout{};
  std::string destination_layout{};
};

/// The extents that one axis of the source may take, `first` and `last` included.
struct ExtentRange {
  std::int64_t axis = 0;
  std::int64_t first = 1;
  std::int64_t last = 1;
};

}  // namespace permuted
