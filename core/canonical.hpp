// The simplest Problem that moves the same bytes to the same places.
#pragma once

#include "core/problem.hpp"

namespace permuted {

// The widest element, and the widest access that a GPU thread can make.
constexpr Int kChunkBytes = 16;

struct Axis {
  Int extent = 1;
  Int source_stride = 0;  // In bytes.
  Int destination_stride = 0;

  bool operator==(const Axis&) const = default;
};

struct Canonical {
  Int element_bytes = 1;  // As wide as extents, strides and pointers allow.
  PerAxis<Axis> axes;     // Merged, and the destination's innermost first. There is at least one.

  // Walking an axis backwards moves the start: these are its byte offsets from the pointers.
  Int source_origin = 0;
  Int destination_origin = 0;
  Int source_alignment = 1;  // Of pointer plus origin.
  Int destination_alignment = 1;

  Span source_span;  // From the pointers, as in the Problem.
  Span destination_span;

  Remap source_remap;  // From origin plus strides to the real offset. Elements pass it whole.
  Remap destination_remap;
  Int reach = 0;  // In bytes: the widest range of offsets, before or after a Remap.

  [[nodiscard]] Int elements() const;
};

// For a Problem that is not empty.
Canonical canonicalize(const Problem& problem);

// Joins each axis to the one before it, where the two are one longer axis on both sides.
void merge_neighbours(PerAxis<Axis>& axes);

}  // namespace permuted
