#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace permuted {

/// A scale or a bias: a number, or a tensor that broadcasts against the source. Neither is compiled
/// in, so new values need no new kernel.
///
/// A tensor with more axes than the source broadcasts against the parts that the pattern splits the
/// padded source into. That gives a value for each block: (5, 1, 2, 1) for "(a i) (b j)".
struct Operand {
  std::optional<double> value{};
  /// For a tensor: a real type.
  std::string dtype{};
  std::vector<std::int64_t> shape{};
  /// Not negative. Empty means dense.
  std::vector<std::int64_t> strides{};
  /// As Permutation::source_alignment.
  std::int64_t alignment = 0;
};

/// Moves `count` pages along one axis of the source. Page i goes from source_pages[i] to
/// destination_pages[i]; on a side with no indices, that is i. The indices must be in the same kind
/// of memory (device or host) as the data. A page with an index that is negative or too large is
/// skipped. If a destination page is named twice, its contents are undefined.
///
/// With indices on both sides and no other change, both sides may be the same tensor, or the same
/// list. All pages are then read before any is written.
struct Pages {
  std::int64_t axis = 0;
  std::int64_t count = 0;
  /// "int32" or "int64". Empty for a side with no indices.
  std::string source_index_dtype{};
  std::string destination_index_dtype{};
  /// How many pages a destination with indices has. By default, as many as the source has.
  std::optional<std::int64_t> destination_extent{};
};

/// A name to give as source_layout or destination_layout. It is the order in which tensor cores
/// take the scale factors of NVFP4 and MXFP8. `shape` is (batch.., M, C), and each matrix is padded
/// with `fill` to multiples of 128 and 4.
inline constexpr const char* kBlockedScales = "blocked_scales";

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
  /// The extents of those pattern axes that cannot be inferred from the shape.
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

  /// Each element becomes x * scale + bias in this type. Empty means `dtype`. The sum is one fused
  /// multiply-add, and the cast rounds to nearest even, once.
  std::string destination_dtype{};
  Operand scale{};
  Operand bias{};
  bool conjugates = false;
  /// Whether float8 and integers clamp. If not, float8 overflows to NaN or infinity, and integers
  /// wrap.
  bool saturates = true;

  /// The source is first extended to this shape, along at most 4 axes. The new elements of the
  /// result are `fill`, with no scale or bias.
  std::vector<std::int64_t> padded_shape{};
  double fill = 0;

  std::optional<Pages> pages{};
  /// Above zero, one launch moves this many equally shaped tensors, at most 1024.
  std::int64_t list_length = 0;
  /// The destination is the source's own memory. Each group of elements that trade places, such as
  /// a page, must fit in shared memory.
  bool in_place = false;

  /// 4 reads each element of the last axis as packed 4-bit values, lowest bits first. The axes and
  /// the pattern then count those values, and the result is packed likewise. Shapes and strides
  /// still count whole elements, and the last axis of each side must be contiguous.
  std::int64_t bits = 0;

  /// Adds beta times the destination's old element to each result, in one more fused multiply-add
  /// before the cast. With zero, the destination is not read.
  double beta = 0;
  /// For complex types: the imaginary parts of beta, and of a scale that is a number.
  double beta_imaginary = 0;
  double scale_imaginary = 0;

  /// Above zero, the destination's page indices count slots. Index i chooses the slot
  /// i % slots_per_page of the page i / slots_per_page. The result then has an axis of slots, right
  /// after its page axis.
  std::int64_t slots_per_page = 0;

  /// Above zero, a launch has at most this many blocks, which take the tiles in turn. That leaves
  /// the rest of the GPU to other streams while a copy to or from pinned host memory goes on.
  std::int64_t max_blocks = 0;

  /// Whether a cast to an integer drops the fraction, as in C and NumPy. If not, it rounds.
  bool truncates = false;
};

/// The memory of one launch. Leave null what the Permutation does not have.
struct Pointers {
  void* destination = nullptr;
  const void* source = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* source_pages = nullptr;
  const void* destination_pages = nullptr;
  /// For a list of tensors, these replace `destination` and `source`.
  std::vector<void*> destinations{};
  std::vector<const void*> sources{};
};

/// The extents that one axis of the source may take, `first` and `last` included.
struct ExtentRange {
  std::int64_t axis = 0;
  std::int64_t first = 1;
  std::int64_t last = 1;
};

}  // namespace permuted
