// The simplest Problem that moves the same bytes to the same places.
#pragma once

#include "core/lower/problem.hpp"

namespace permuted {

// A number for each of an element's offsets, as kernels_templates/stages/operands.cuh lists them.
using Offsets = std::array<Int, kMaxOffsets>;

struct Axis {
  Int extent = 1;
  Offsets strides{};  // In bytes.

  [[nodiscard]] Int source_stride() const { return strides[kSource]; }
  [[nodiscard]] Int destination_stride() const { return strides[kDestination]; }
  bool operator==(const Axis&) const = default;
};

struct CanonicalView {
  // Zero for an input that is not read.
  Int element_bytes = 0;  // With no Expression, as wide as extents, strides and pointers allow.
  Int alignment = 1;      // Of the pointer plus the origin, in any page.
  Span span;              // Of one page, from its pointer.
  // Maps origin plus strides to the real offset. It never splits an element.
  Remap remap;
};

struct Canonical {
  PerAxis<Axis> axes;  // Merged, and the destination's innermost first. There is at least one.
  Offsets origins{};   // Of the first element. Reversing an axis changes them.
  std::array<CanonicalView, kStridedOperands> operands;
  Int reach = 0;  // In bytes: the widest range of offsets, before or after a Remap.
  Stages stages;
  StageValues values;
  Int max_blocks = 0;
  Int tensors = 1;

  [[nodiscard]] const CanonicalView& source() const { return operands[kSource]; }
  [[nodiscard]] const CanonicalView& destination() const { return operands[kDestination]; }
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

// Makes this input of the Problem the one that tiles are cut for.
void lead_with(OperandId input, Canonical& problem);

// Every extent, stride and origin. With the Class, they are all that an exact kernel depends on.
using Fingerprint = boost::container::small_vector<Int, 24>;
Fingerprint fingerprint_of(const Canonical& problem);

// Joins each axis to the one before it, where the two are one longer axis for every offset.
void merge_neighbours(PerAxis<Axis>& axes);

}  // namespace permuted
