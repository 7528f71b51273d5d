// How to launch a cubin for any problem of its Class.
//
// A strategy's kernel takes (source, destination, Geometry). For a list, the first two are arrays
// of pointers. One with stages then takes StageValues, a pointer for each further input that it
// reads, and one for the page indices of each side that has them. A TMA kernel ends with a tensor
// map of the source, and one of the destination.
#pragma once

#include <string>
#include <vector>

#include "core/classify/problem_class.hpp"
#include "core/launch/launch.hpp"

namespace permuted {

// Raise this version when a client would have to bind differently, as after a change to the
// geometry or to the canonical form.
constexpr std::uint32_t kConfigVersion = 2;

// A dim's extent is ceil((product of the axes' extents + margin) / step), and at most `limit`.
// Its strides are those of its first axis.
struct Dim {
  PerAxis<int> axes;
  Int step = 1;
  Int margin = 0;
  Int limit = kMaxSpanBytes;
};

// A tensor map of one side. It counts in the Class's elements, except that a 16-byte element counts
// as two.
struct MapConfig {
  PerAxis<int> axes;  // All of the Class's axes, with the contiguous axis first.
  PerAxis<Int> box;
  int swizzle = 0;  // As cuda.h numbers them.
  int l2_promotion = 0;
};

struct KernelConfig {
  ProblemClass problem_class;
  std::string entry;
  Int threads = 0;
  Int shared_bytes = 0;
  std::vector<Dim> dims;
  Int grid_dims = 0;  // The product of the extents of this many leading dims counts the tiles.
  Int tiles_per_block = 1;
  std::vector<MapConfig> maps;  // None, or the source's and the destination's.
  // For an exact kernel: the words of the Geometry that is compiled into it.
  std::vector<std::uint64_t> exact_geometry;

  // A cubin that quantises has only these: the text of its Variant, and an entry for each pass.
  std::string variant;
  std::vector<std::string> passes;

  [[nodiscard]] bool is_exact() const { return !exact_geometry.empty(); }
};

// kernels_templates/common/geometry.cuh reads these words, each as wide as the Class's index:
//
//   origins, source begin, source bytes, and for each dim: extent, magic, shift, strides
//
// The origins and the strides have a word for each of `offsets`.
using GeometryWords = boost::container::small_vector<std::uint64_t, 64>;
GeometryWords geometry_of(const KernelConfig& config, const Canonical& problem,
                          const PerAxis<int>& offsets);
void add_geometry(const KernelConfig& config, const GeometryWords& words, Launch& launch);

// Whether the problem is in the config's Class, and is the one of an exact config.
bool serves(const KernelConfig& config, const Canonical& problem);

// Throws unless it serves the problem. So no kernel is ever used for what it was not made for.
Launch bind_launch(const KernelConfig& config, const Canonical& problem);

// The steps of that, for kernels with other arguments. The first gives the grid, the maps and the
// pointers of the sides.
Launch start_launch(const KernelConfig& config, const Canonical& problem);
StageValues stage_values(const KernelConfig& config, const Canonical& problem);

}  // namespace permuted
