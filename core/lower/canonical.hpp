// The simplest Problem that moves the same bytes to the same places.
#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// The widest element, and the widest access that a GPU thread can make.
constexpr Int kChunkBytes = 16;

// A number for each track. kernels_templates/stages/operands.cuh says what a track is.
using Tracks = std::array<Int, kTracks>;

struct Axis {
  Int extent = 1;
  Tracks strides{};  // In bytes.

  [[nodiscard]] Int source_stride() const { return strides[kSource]; }
  [[nodiscard]] Int destination_stride() const { return strides[kDestination]; }
  bool operator==(const Axis&) const = default;
};

struct CanonicalSide {
  Int element_bytes = 1;  // With no cast, as wide as extents, strides and pointers allow.
  Int alignment = 1;      // Of the pointer plus the origin, in any page.
  Span span;              // Of one page, from its pointer.
  // Maps origin plus strides to the real offset. It never splits an element.
  Remap remap;
};

struct Canonical {
  PerAxis<Axis> axes;  // Merged, and the destination's innermost first. There is at least one.
  Tracks origins{};    // Each track's value at the first element. Reversing an axis changes them.
  std::array<CanonicalSide, kSides> sides;
  Int reach = 0;  // In bytes: the widest range of offsets, before or after a Remap.
  Stages stages;
  StageValues values;
  FurtherValues further;
  Int tensors = 1;

  [[nodiscard]] const CanonicalSide& source() const { return sides[kSource]; }
  [[nodiscard]] const CanonicalSide& destination() const { return sides[kDestination]; }
  [[nodiscard]] bool is_remapped() const {
    return !source().remap.empty() || !destination().remap.empty();
  }
  [[nodiscard]] Int elements() const;  // Of one page.
  [[nodiscard]] Int pages() const { return values.pages.count * tensors; }
  // The bytes that the first `count` axes reach on either side, at index zero of the others.
  [[nodiscard]] Span group_span(std::size_t count) const;
};

// For a Problem that is not empty.
Canonical canonicalize(const Problem& problem);

// Every extent, stride and origin. With the Class, they are all that an exact kernel depends on.
using Fingerprint = boost::container::small_vector<Int, 24>;
Fingerprint fingerprint_of(const Canonical& problem);

// Joins each axis to the one before it, where the two are one longer axis on every track.
void merge_neighbours(PerAxis<Axis>& axes);

}  // namespace permuted
