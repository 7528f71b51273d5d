// Reorders a tile between two dense buffers in the cache, with vector instructions where it can.
#pragma once

#include "core/cpu/boxes.hpp"

namespace permuted {

class HostTurner {
 public:
  // The box is in the destination's order, and has no axis of extent 1. A vector past the end of
  // `from` must be readable.
  void turn(const Box& box, Int element_bytes, const std::byte* from, std::byte* to);

 private:
  // These are kept only for their memory.
  std::vector<std::int32_t> row_starts_;
  std::vector<std::int32_t> column_starts_;
};

}  // namespace permuted
