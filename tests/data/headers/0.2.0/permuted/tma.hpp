/// Tensor maps for the Tensor Memory Accelerator: checked, explained and planned with no GPU.
/// permuted.hpp encodes them.
#pragma once

#include <optional>
#include <permuted/layout.hpp>

#pragma GCC visibility push(default)
namespace permuted {

/// A tensor and the block that a kernel moves at once, in Triton's order and by its rules: axes are
/// outermost first, and strides count elements.
struct TensorDescriptor {
  const void* base = nullptr;
  std::vector<std::int64_t> shape{};
  /// Empty means dense.
  std::vector<std::int64_t> strides{};
  /// Powers of two. A block that is larger than one box is split into several.
  std::vector<std::int64_t> block_shape{};
  std::string dtype{};
  /// What a load gives outside the tensor: "zero" or "nan".
  std::string padding = "zero";
  /// 0, 32, 64 or 128. By default the widest that fits, in a block of 8 rows or more.
  std::optional<std::int64_t> swizzle_bytes{};
};

/// For dense data of 1, 2, 4 or 8 bytes an element.
TensorDescriptor make_1d_descriptor(const void* base, std::int64_t extent, std::int64_t block,
                                    std::int64_t element_bytes);
TensorDescriptor make_2d_descriptor(const void* base, std::int64_t rows, std::int64_t columns,
                                    std::int64_t block_rows, std::int64_t block_columns,
                                    std::int64_t element_bytes);

/// Every argument of cuTensorMapEncodeTiled, in its order: axes are innermost first, and enums are
/// cuda.h's numbers.
struct TensorMapArguments {
  int data_type = 0;
  const void* address = nullptr;
  std::vector<std::int64_t> dims{};
  /// In bytes, for each axis but the first.
  std::vector<std::int64_t> strides{};
  std::vector<std::int64_t> box{};
  /// Empty means all 1.
  std::vector<std::int64_t> element_strides{};
  int interleave = 0;
  int swizzle = 0;
  int l2_promotion = 0;
  int oob_fill = 0;
};

struct BrokenRule {
  /// A stable name, such as "stride-alignment".
  std::string rule;
  /// The field, its value, and what the rule asks.
  std::string message;
  /// The nearest value that keeps the rule.
  std::string fix;
};

/// Every rule that is broken on this architecture. An empty list means that the driver accepts
/// the map.
std::vector<BrokenRule> check_tensor_map(const TensorDescriptor& descriptor,
                                         std::string_view arch = "sm_90");
std::vector<BrokenRule> check_tensor_map(const TensorMapArguments& arguments,
                                         std::string_view arch = "sm_90");

struct TensorMapPlan {
  TensorMapArguments arguments{};
  std::int64_t swizzle_bytes = 0;
  /// How many boxes make up the block along each axis, outermost first.
  std::vector<std::int64_t> boxes{};

  /// From a coordinate in the block, outermost first, to an element offset in shared memory. This
  /// field and the next three are left empty for interleaved, strided and packed maps, and where
  /// TensorMapArguments::swizzle is above 3.
  std::optional<ComposedLayout> shared_layout{};
  std::int64_t shared_bytes = 0;
  std::int64_t shared_alignment = 0;
  /// CUDA source with the constants above, and the functions load, store and offset.
  std::string source{};

  /// Properties of the map that are legal, but may surprise.
  std::vector<std::string> warnings{};
};

/// `name` is the namespace of the generated source. Throws an Error that lists every broken rule.
TensorMapPlan plan_tensor_map(const TensorDescriptor& descriptor, std::string_view arch = "sm_90",
                              std::string_view name = "block");
TensorMapPlan plan_tensor_map(const TensorMapArguments& arguments, std::string_view arch = "sm_90",
                              std::string_view name = "block");

}  // namespace permuted
#pragma GCC visibility pop
