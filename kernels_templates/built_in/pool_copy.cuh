// The argument of the kernel that copies pages within one pool. The host builds this file too.
#pragma once

namespace permuted::pool_copy {

constexpr unsigned kThreads = 512;
// An axis has two elements or more, and one more axis may split an element.
constexpr unsigned kMaxAxes = 42;
// The argument must fit 4 KiB.
constexpr unsigned kMaxTensors = 256;

struct Indices {
  const void* memory;
  bool has_64_bits;
};

struct PageAxis {
  unsigned long long extent;
  long long stride;  // In bytes.
};

struct Arguments {
  Indices from;
  Indices to;
  unsigned count;  // Of the pages that are copied.
  long long pool_pages;
  long long page_stride;

  // A column is the same element of every page. A slab is 2^slab_shift neighbouring columns.
  unsigned long long columns;
  unsigned slab_shift;
  unsigned long long slabs;  // Of one tensor.

  unsigned rank;
  unsigned tensor_count;
  PageAxis axes[kMaxAxes];
  unsigned char* tensors[kMaxTensors];  // The first element of page 0.
};

}  // namespace permuted::pool_copy
