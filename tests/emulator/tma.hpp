// A model of the Tensor Memory Accelerator, which shares no arithmetic with the planner.
#pragma once

#include <array>
#include <cstdint>
#include <permuted/tma.hpp>

namespace permuted::emulator {

// What an emulated kernel is given in place of the driver's 128 bytes.
struct alignas(128) TensorMap {
  std::byte* address;
  std::array<std::int64_t, 5> dims;
  std::array<std::int64_t, 5> strides;  // In bytes, the innermost too.
  std::array<std::uint16_t, 5> box;
  std::uint8_t rank;
  std::uint8_t swizzle;
  bool fills_nan;
};
static_assert(sizeof(TensorMap) == 128);

// Throws if the arguments break a rule. For maps with no interleave or element strides.
TensorMap encode(const TensorMapArguments& arguments);

class Block;

// Reports the copies that a block left unfinished, and forgets its state.
void finish_tma(Block& block);

}  // namespace permuted::emulator
