// What a problem does beside moving elements. All of this is compiled in; its numbers are not, and
// travel in StageValues.
#pragma once

#include <array>
#include <string>

#include "core/integers.hpp"

#define PERMUTED_INLINE inline
#include "kernels_templates/numbers.cuh"
#include "kernels_templates/stage_values.cuh"

namespace permuted {

constexpr Int kMaxGuards = kLanes - kFirstGuardLane;
// Their pointers must fit a kernel's arguments.
constexpr Int kMaxListLength = 1024;

// The stride of each lane along one axis.
using Lanes = std::array<Int, kLanes>;

struct Factor {
  bool exists = false;
  numbers::Format format = numbers::kNone;  // Of a tensor. None for a number.

  bool operator==(const Factor&) const = default;
};

struct Conversion {
  numbers::Format from = numbers::kNone;  // None if elements are moved as they are.
  numbers::Format to = numbers::kNone;
  int parts = 1;  // Two for complex numbers.
  bool conjugates = false;
  bool saturates = false;
  Factor scale;
  Factor bias;

  [[nodiscard]] bool exists() const { return from != numbers::kNone; }
  [[nodiscard]] bool has_tensors() const {
    return scale.format != numbers::kNone || bias.format != numbers::kNone;
  }
  [[nodiscard]] bool works_in_double() const;

  bool operator==(const Conversion&) const = default;
};

struct Stages {
  Conversion conversion;
  int guards = 0;
  bool crops = false;      // Padding is not written at all, where it would otherwise get the fill.
  bool has_pages = false;  // Blocks count through pages or tensors as well as tiles.
  int source_index_bytes = 0;
  int destination_index_bytes = 0;
  int list_capacity = 0;  // Zero if there is no list.
  bool in_place = false;
  int group_axes = 0;  // In place: one block must hold this many of the first axes whole.

  [[nodiscard]] bool exist() const { return *this != Stages{}; }
  [[nodiscard]] bool changes_elements() const { return conversion.exists() || guards > 0; }

  // The first lane of each pair that a kernel is given.
  [[nodiscard]] PerAxis<int> lane_pairs() const;

  bool operator==(const Stages&) const = default;
};

std::string to_string(const Stages& stages);

}  // namespace permuted
