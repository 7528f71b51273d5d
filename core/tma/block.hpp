// Where a block of one or more boxes lies in shared memory, and the CUDA source that says so.
#pragma once

#include <permuted/tma.hpp>

#include "core/base/integers.hpp"

namespace permuted::tma {

struct BlockAxis {
  Int box = 1;         // The extent of one box,
  Int stride = 0;      // and the elements between two of its indices.
  Int boxes = 1;       // How many boxes lie along this axis,
  Int box_stride = 0;  // and the elements between two of them.
};

struct Block {
  Int element_bytes = 1;
  std::vector<BlockAxis> axes;  // Outermost first.
  Swizzle swizzle;              // On elements.
  Int shared_bytes = 0;
  Int shared_alignment = 0;
};

// `extents` are outermost first, and multiples of the box's.
Block lay_out_block(const TensorMapArguments& map, const std::vector<Int>& extents);

ComposedLayout layout_of(const Block& block);

// `name` must be an identifier.
std::string render_block(const Block& block, std::string_view name);

}  // namespace permuted::tma
