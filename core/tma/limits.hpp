// The hard limits of a tensor map, and cuda.h's enums. From the comment on cuTensorMapEncodeTiled.
#pragma once

#include <array>
#include <bit>
#include <optional>

#include "core/base/dtype.hpp"

namespace permuted::tma {

constexpr int kFirstArchitecture = 90;
constexpr Int kMaxRank = 5;
constexpr Int kAlignmentBytes = 16;  // Of the address, each stride, and a row of the box.
constexpr Int kMaxExtent = Int{1} << 32;
constexpr Int kStrideLimitBytes = Int{1} << 40;
constexpr Int kMaxBoxExtent = 256;
constexpr Int kSharedAlignmentBytes = 128;
constexpr Int kWidestSwizzleBytes = 128;
constexpr Int kSwizzleRows = 8;  // Each pattern has repeated after this many rows.
// Coordinates are signed 32-bit numbers, and a tile may reach a little past the last element.
constexpr Int kMaxCoordinate = (Int{1} << 31) - kMiB;

enum DataType : int {
  kUint8,
  kUint16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
  kFloat32Ftz,
  kTfloat32,
  kTfloat32Ftz,
  kPacked4In8Bytes,
  kPacked4In16Bytes,
  kPacked6In16Bytes,
};
enum Interleave : int { kNoInterleave, kInterleave16, kInterleave32 };
enum SwizzleMode : int {
  kNoSwizzle,
  kSwizzle32,
  kSwizzle64,
  kSwizzle128,
  kSwizzle128Atom32,
  kSwizzle128Atom32Flip,
  kSwizzle128Atom64,
};
enum L2Promotion : int { kNoPromotion, kPromote64, kPromote128, kPromote256 };
enum Fill : int { kFillZero, kFillNan };

// What one value takes in shared memory, gaps included.
constexpr Int bits_of(int data_type) {
  constexpr std::array<Int, 16> kBits{8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8};
  return kBits.at(data_type);
}

constexpr bool is_floating(int data_type) {
  return data_type >= kFloat16 && data_type <= kTfloat32Ftz;
}

// For 1, 2, 4 or 8 bytes.
constexpr DataType unsigned_type(Int bytes) {
  return bytes == 1 ? kUint8 : bytes == 2 ? kUint16 : bytes == 4 ? kUint32 : kUint64;
}

// Types that TMA lacks travel as unsigned integers. Nothing for one that is too wide.
std::optional<DataType> data_type_of(const DType& dtype);

// span_of gives the bytes of a row within which a swizzle mode moves chunks, or zero for no
// swizzle. swizzle_for is its inverse.
constexpr Int span_of(int swizzle) {
  return swizzle == kNoSwizzle ? 0 : kAlignmentBytes << std::min<int>(swizzle, kSwizzle128);
}
constexpr int swizzle_for(Int span_bytes) {
  return span_bytes == 0 ? 0
                         : std::countr_zero(static_cast<unsigned>(span_bytes / kAlignmentBytes));
}

}  // namespace permuted::tma
