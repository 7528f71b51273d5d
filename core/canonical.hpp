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
  Lanes lanes{};

  bool operator==(const Axis&) const = default;
};

struct Canonical {
  Int element_bytes = 1;  // With no cast, as wide as extents, strides and pointers allow.
  Int destination_element_bytes = 1;
  PerAxis<Axis> axes;  // Merged, and the destination's innermost first. There is at least one.

  // Walking an axis backwards moves the start: these are its byte offsets from the pointers.
  Int source_origin = 0;
  Int destination_origin = 0;
  Lanes lane_origins{};
  Int source_alignment = 1;  // Of pointer plus origin, in any page.
  Int destination_alignment = 1;

  Span source_span;  // Of one page, from its pointer.
  Span destination_span;

  Remap source_remap;  // From origin plus strides to the real offset. Elements pass it whole.
  Remap destination_remap;
  Int reach = 0;  // In bytes: the widest range of offsets, before or after a Remap.

  Stages stages;
  StageValues values;
  Int tensors = 1;

  [[nodiscard]] Int elements() const;  // Of one page.
  [[nodiscard]] Int pages() const { return values.pages.count * tensors; }
  // The bytes that the first `count` axes reach on either side, at index zero of the others.
  [[nodiscard]] Span group_span(std::size_t count) const;
};

// For a Problem that is not empty.
Canonical canonicalize(const Problem& problem);

// Joins each axis to the one before it, where the two are one longer axis on both sides.
void merge_neighbours(PerAxis<Axis>& axes);

}  // namespace permuted
