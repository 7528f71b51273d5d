// The CPU path's innermost loops. Each is built for several instruction sets, and runs with the
// best that this CPU has. All give the same bits, but in operations that are not exact.
#pragma once

#include <functional>

#include "core/expression/expression.hpp"
#include "quantize/scaling.cuh"

namespace permuted::vectors {

constexpr Int kVectorBytes = 16;
constexpr Int kCacheLineBytes = 64;

// A matrix whose rows are contiguous in the source, and whose columns are so in the destination.
struct Matrix {
  std::span<const std::int32_t> row_starts;     // In the source, in bytes.
  std::span<const std::int32_t> column_starts;  // In the destination.
};

// These three are for elements of 1, 2, 4 or 8 bytes. Here the rows must fill a vector. It may read
// up to a vector past the end of a short row.
void transpose(Int element_bytes, const Matrix& matrix, const std::byte* from, std::byte* to);
// Between `count` dense groups of 2 to 4 elements, and as many lines, which have these starts.
void split(Int element_bytes, std::span<const std::int32_t> lines, Int count, const std::byte* from,
           std::byte* to);
void join(Int element_bytes, std::span<const std::int32_t> lines, Int count, const std::byte* from,
          std::byte* to);

// Copies `bytes` from each start to the next place in `to`.
void gather_runs(std::span<const Int> starts, Int bytes, const std::byte* from, std::byte* to);

// Between nibbles that lie two to a byte, the first in the low bits, and a byte for each.
void unpack_nibbles(const std::byte* from, Int pairs, std::byte* to);
void pack_nibbles(const std::byte* from, Int pairs, std::byte* to);

// As memcpy, but whole cache lines go straight to memory, with no read first. Call finish_streams()
// before another thread may look.
void stream(std::byte* to, const std::byte* from, Int bytes);
// The same for runs that are whole cache lines of the destination, and start at these offsets.
struct Runs {
  Int bytes;
  std::span<const Int> sources;
  std::span<const Int> destinations;
};
void stream_runs(const Runs& runs, const std::byte* from, std::byte* to);
void finish_streams();

// Works out one Node for `count` elements. Each row is dense, in its node's format, and at any
// alignment. `to` may be one of the operands.
using Rows = std::array<const std::byte*, 3>;
using RowFunction = void (*)(Rows operands, Int count, std::byte* to);

// For a node whose last operand has the format `from`.
RowFunction row_function(const Node& node, Format from);

// The steps of quantising that are not casts. `count` counts blocks, which lie densely in `values`.
struct BlockFunctions {
  void (*measure)(const float* values, Int count, unsigned* magnitudes);
  void (*choose_scales)(quantizing::Element element, float tensor_scale, const unsigned* magnitudes,
                        Int count, unsigned* codes, float* factors);
  void (*multiply)(const float* factors, Int count, float* values);
  void (*dequantize)(Format format, float tensor_scale, const unsigned* codes, Int count,
                     float* values);
  // These two are casts to and from e2m1. They count bytes.
  RowFunction round_to_pairs;
  RowFunction widen_pairs;
};

// A block has 16, 32 or 128 values.
BlockFunctions block_functions(quantizing::Rule rule, Int block);

// For tests: calls `test` once with each instruction set that this CPU has.
void with_each_instruction_set(const std::function<void()>& test);

}  // namespace permuted::vectors
