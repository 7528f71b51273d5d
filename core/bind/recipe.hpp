// How to launch a cubin for any problem of its Class.
//
// Every kernel takes (source pointer, destination pointer, geometry). The geometry is an array of
// words as wide as the Class's index, which kernels_templates/common/geometry.cuh reads:
//   source origin, destination origin, source begin, source bytes,
//   then for each slot: extent, magic, shift, source stride, destination stride.
// A kernel with stages then takes, in this order: StageValues; one more geometry for each pair of
// tracks beyond the two sides (at least one, even if unused); a pointer for each of kStageRows;
// and FurtherValues, if its stages have those.
// For a list, the first two arguments are arrays of pointers.
// A TMA kernel also takes a tensor map of the source, and one of the destination.
#pragma once

#include <cstddef>
#include <permuted/tma.hpp>
#include <string>
#include <vector>

#include "core/classify/problem_class.hpp"

namespace permuted {

// Raise this version when a client would have to bind differently, as after a change to the
// geometry or to the canonical form.
constexpr std::uint32_t kRecipeVersion = 1;

// A slot's extent is ceil((product of the axes' extents + margin) / step), and at most `limit`.
// Its strides are those of its first axis.
struct Slot {
  PerAxis<int> axes;
  Int step = 1;
  Int margin = 0;
  Int limit = kMaxSpanBytes;
};

// A tensor map of one side. It counts in the Class's elements, except that a 16-byte element counts
// as two.
struct MapRecipe {
  PerAxis<int> axes;  // All of the Class's axes, with the contiguous axis first.
  PerAxis<Int> box;
  int swizzle = 0;  // As cuda.h numbers them.
  int l2_promotion = 0;
};

struct Recipe {
  ProblemClass problem_class;
  std::string entry;
  Int threads = 0;
  Int shared_bytes = 0;
  std::vector<Slot> slots;
  Int grid_slots = 0;  // The product of the extents of this many leading slots counts the tiles.
  Int tiles_per_block = 1;
  std::vector<MapRecipe> maps;  // None, or the source's and the destination's.
  // For an exact kernel: the geometries that are compiled into it, as geometries_of() gives them.
  std::string exact_geometries;
};

// A tensor map that lacks only its address, which is `offset` bytes from its side's pointer.
struct BoundMap {
  TensorMapArguments arguments;
  Int offset = 0;
};

// What a launch needs beside the recipe and the pointers.
struct Binding {
  std::uint32_t blocks = 0;
  boost::container::small_vector<std::byte, 512> geometry;
  std::vector<BoundMap> maps;
  std::optional<StageValues> values;
  std::optional<FurtherValues> further;
  std::vector<std::byte> track_geometries;
  Int list_capacity = 0;
};

// Throws if the problem is outside the recipe's Class, or is not the one of an exact recipe. So no
// kernel is ever used for what it was not made for.
Binding bind_problem(const Recipe& recipe, const Canonical& problem);

// The bytes of the geometry argument, and then those of the further tracks.
std::string geometries_of(const Binding& binding);

}  // namespace permuted
