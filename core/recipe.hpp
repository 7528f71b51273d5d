// How to launch a cubin for any problem of its Class.
//
// Every kernel takes (source pointer, destination pointer, geometry). The geometry is an array of
// words as wide as the Class's index, which kernels_templates/geometry.cuh reads:
//   source origin, destination origin, source begin, source bytes,
//   then for each slot: extent, magic, shift, source stride, destination stride.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/problem_class.hpp"

namespace permuted {

// Raise it when a client would have to bind differently: the geometry, or the canonical form.
constexpr std::uint32_t kRecipeVersion = 1;

// A slot's extent is ceil((product of the axes' extents + margin) / step), and at most `limit`.
// Its strides are those of its first axis.
struct Slot {
  PerAxis<int> axes;
  Int step = 1;
  Int margin = 0;
  Int limit = kMaxSpanBytes;
};

struct Recipe {
  ProblemClass problem_class;
  std::string entry;
  Int threads = 0;
  Int shared_bytes = 0;
  std::vector<Slot> slots;
  Int grid_slots = 0;  // The grid is the product of the extents of this many leading slots.
};

// What a launch needs beside the recipe and the two pointers.
struct Binding {
  std::uint32_t blocks = 0;
  boost::container::small_vector<std::byte, 512> geometry;
};

// Throws if the problem is outside the recipe's Class, so no kernel is ever used outside it.
Binding bind_problem(const Recipe& recipe, const Canonical& problem);

}  // namespace permuted
