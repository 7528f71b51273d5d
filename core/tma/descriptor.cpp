// Checks a TensorDescriptor against Triton's rules and the driver's, both worded in the
// descriptor's terms, and converts it to the driver's arguments.
#include "core/tma/descriptor.hpp"

#include "core/base/error.hpp"
#include "core/tma/findings.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

using namespace tma;

// Triton's limit.
constexpr Int kMaxBlockElements = Int{1} << 20;

std::vector<Int> strides_of(const TensorDescriptor& descriptor) {
  if (!descriptor.strides.empty()) return descriptor.strides;
  std::vector<Int> shape = descriptor.shape;
  for (Int& extent : shape) extent = std::max<Int>(extent, 1);
  const PerAxis<Int> dense = dense_strides(shape);
  return {dense.begin(), dense.end()};
}

Int swizzle_bytes_of(const TensorDescriptor& descriptor, Int element_bytes) {
  if (descriptor.swizzle_bytes) return *descriptor.swizzle_bytes;
  const Int row = descriptor.block_shape.back();
  const Int rows = saturating_product(descriptor.block_shape) / row;
  if (rows < kSwizzleRows || row * element_bytes <= kAlignmentBytes) return 0;
  return std::min(row * element_bytes, kWidestSwizzleBytes);
}

// Innermost first.
std::vector<Int> box_of(const TensorDescriptor& descriptor, Int element_bytes) {
  std::vector<Int> box(descriptor.block_shape.rbegin(), descriptor.block_shape.rend());
  for (Int& extent : box) extent = std::min(extent, kMaxBoxExtent);
  if (const Int span = swizzle_bytes_of(descriptor, element_bytes); span != 0)
    box[0] = std::min(box[0], span / element_bytes);
  return box;
}

void check_types(const TensorDescriptor& descriptor, const DType& dtype, Findings& findings) {
  const std::optional<DataType> type = data_type_of(dtype);
  if (!type) {
    findings.add(
        "data-type",
        fmt::format("dtype: {} has {} bytes, but TMA's widest type has 8", dtype.name, dtype.bytes),
        "view it as float64, with the last axis twice as long");
  }
  if (descriptor.padding != "zero" && descriptor.padding != "nan") {
    findings.add("fill",
                 fmt::format("padding: {} must be 'zero' or 'nan'", in_quotes(descriptor.padding)),
                 "use 'zero'");
  } else if (descriptor.padding == "nan" && !is_floating(type.value_or(kUint8))) {
    findings.add(
        "nan-fill",
        fmt::format("padding: 'nan' needs a floating type of 16 bits or more, not {}", dtype.name),
        "use 'zero'");
  }
}

bool check_swizzle(Int span, Findings& findings) {
  if (span == 0 || span == 32 || span == 64 || span == kWidestSwizzleBytes) return true;
  findings.add("swizzle", fmt::format("swizzle_bytes: {} must be 0, 32, 64 or 128", span),
               fmt::format("use {}", span < 32    ? 0
                                     : span < 64  ? 32
                                     : span < 128 ? 64
                                                  : 128));
  return false;
}

void check_tensor(const TensorDescriptor& descriptor, Int element_bytes, Findings& findings) {
  for (std::size_t i = 0; i < descriptor.shape.size(); ++i)
    findings.within("extent", entry("shape", i), descriptor.shape[i], 1, kMaxExtent);
  const std::vector<Int> strides = strides_of(descriptor);
  if (!findings.has_entries("strides", strides.size(), descriptor.shape.size())) return;
  for (std::size_t i = 0; i + 1 < strides.size(); ++i) {
    const Int most = (kStrideLimitBytes - kAlignmentBytes) / element_bytes;
    if (findings.within("stride-range", entry("strides", i), strides[i], 0, most)) {
      findings.whole_units("stride-alignment", entry("strides", i), strides[i], 8 * element_bytes,
                           kAlignmentBytes);
    }
  }
  if (strides.back() == 1) return;
  const auto unit = std::ranges::find(strides, 1);
  findings.add("contiguous",
               fmt::format("{}: {} must be 1, since the last axis must be contiguous",
                           entry("strides", strides.size() - 1), strides.back()),
               unit == strides.end() ? "make a contiguous copy"
                                     : fmt::format("put axis {} last", unit - strides.begin()));
}

// Returns whether a box can be cut from it.
bool check_block(const std::vector<Int>& block, Int element_bytes, Findings& findings) {
  bool is_positive = true;
  for (std::size_t i = 0; i < block.size(); ++i) {
    is_positive &= block[i] > 0;
    const Int least = i + 1 == block.size() ? kAlignmentBytes / element_bytes : 1;
    const auto extent = static_cast<std::uint64_t>(std::clamp<Int>(block[i], 1, kMaxElements));
    if (block[i] > 0 && std::has_single_bit(extent)) continue;
    findings.add("block-power-of-two",
                 fmt::format("{}: {} must be a power of two", entry("block_shape", i), block[i]),
                 static_cast<Int>(extent) <= least
                     ? fmt::format("use {}", least)
                     : fmt::format("use {} or {}", std::bit_floor(extent), std::bit_ceil(extent)));
  }
  if (!is_positive) return false;
  if (block.back() < kAlignmentBytes / element_bytes) {
    findings.whole_units("box-row", entry("block_shape", block.size() - 1), block.back(),
                         8 * element_bytes, kAlignmentBytes);
  }
  return findings.within("block-elements", "the elements of block_shape", saturating_product(block),
                         1, kMaxBlockElements);
}

std::string unsigned_dtype(Int element_bytes) {
  if (element_bytes != 1 && element_bytes != 2 && element_bytes != 4 && element_bytes != 8)
    reject("element_bytes: {} must be 1, 2, 4 or 8", element_bytes);
  return fmt::format("uint{}", 8 * element_bytes);
}

}  // namespace

std::optional<DataType> tma::data_type_of(const DType& dtype) {
  constexpr std::array<std::pair<std::string_view, DataType>, 6> kOwn{{{"int32", kInt32},
                                                                       {"int64", kInt64},
                                                                       {"float16", kFloat16},
                                                                       {"float32", kFloat32},
                                                                       {"float64", kFloat64},
                                                                       {"bfloat16", kBfloat16}}};
  for (const auto& [name, type] : kOwn) {
    if (name == dtype.name) return type;
  }
  if (dtype.bytes > 8) return std::nullopt;
  return unsigned_type(dtype.bytes);
}

TensorMapArguments tma::arguments_of(const TensorDescriptor& descriptor) {
  const DType dtype = parse_dtype(descriptor.dtype);
  TensorMapArguments map{.data_type = data_type_of(dtype).value(),
                         .address = descriptor.base,
                         .dims = {descriptor.shape.rbegin(), descriptor.shape.rend()},
                         .box = box_of(descriptor, dtype.bytes),
                         .element_strides = std::vector<Int>(descriptor.shape.size(), 1),
                         .swizzle = swizzle_for(swizzle_bytes_of(descriptor, dtype.bytes)),
                         .l2_promotion = kPromote128,
                         .oob_fill = descriptor.padding == "nan" ? kFillNan : kFillZero};
  const std::vector<Int> strides = strides_of(descriptor);
  for (std::size_t i = strides.size() - 1; i-- > 0;)
    map.strides.push_back(strides[i] * dtype.bytes);
  return map;
}

std::vector<BrokenRule> check_tensor_map(const TensorDescriptor& descriptor,
                                         std::string_view arch) {
  const DType dtype = parse_dtype(descriptor.dtype);
  const Int rank = std::ssize(descriptor.shape);
  Findings findings(arch);
  check_types(descriptor, dtype, findings);
  const bool has_swizzle = check_swizzle(descriptor.swizzle_bytes.value_or(0), findings);
  findings.aligned("base", descriptor.base, kAlignmentBytes);
  findings.within("rank", "the rank of shape", rank, 1, tma::kMaxRank);
  if (rank == 0 || rank > permuted::kMaxRank) return findings.list();
  check_tensor(descriptor, dtype.bytes, findings);
  if (findings.has_entries("block_shape", descriptor.block_shape.size(), rank) &&
      check_block(descriptor.block_shape, dtype.bytes, findings) && has_swizzle) {
    findings.box_fits("block_shape",
                      saturating_product(box_of(descriptor, dtype.bytes)) * dtype.bytes);
  }
  return findings.list();
}

TensorDescriptor make_1d_descriptor(const void* base, Int extent, Int block, Int element_bytes) {
  return {.base = base,
          .shape = {extent},
          .block_shape = {block},
          .dtype = unsigned_dtype(element_bytes)};
}

TensorDescriptor make_2d_descriptor(const void* base, Int rows, Int columns, Int block_rows,
                                    Int block_columns, Int element_bytes) {
  return {.base = base,
          .shape = {rows, columns},
          .block_shape = {block_rows, block_columns},
          .dtype = unsigned_dtype(element_bytes)};
}

}  // namespace permuted
