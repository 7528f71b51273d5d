// Estimates that apply to the tile of any strategy. A strategy builds its cost terms from them.
#pragma once

#include <cmath>

#include "jit/planner/plan.hpp"
#include "jit/planner/weights.hpp"

namespace permuted {

inline double real(Int value) { return static_cast<double>(value); }
double length_of(const auto& list) { return static_cast<double>(list.size()); }

// What a tile covers of one side's contiguous axes.
struct Run {
  double bytes = 0;
  double alignment = 0;  // Of its start and end.
  // The bytes that other blocks move before the run next to this one in memory is moved.
  double distance = 0;
  bool is_alone = false;  // It ends at a gap, so it has no neighbour at all.

  // Memory serves a run that is shorter than a sector no more slowly than a sector.
  [[nodiscard]] double per_byte() const { return 1 / std::max(bytes, real(kSectorBytes)); }
  // The extra bytes, for each byte of the run, in the aligned units that it touches.
  [[nodiscard]] double spill(double unit) const {
    return (unit - std::min(alignment, unit)) * per_byte();
  }
  // Rises from 0 to 1 as `distance` grows past `window`, and is one half where they are equal.
  [[nodiscard]] double later_than(double window) const {
    return is_alone ? 1 : distance / (distance + window);
  }
  // As later_than, for the distance at which L2 evicts a line. Eviction is abrupt, so this rises
  // more steeply.
  [[nodiscard]] double lost_to_l2() const;
};

// Work during which a block has no memory accesses in flight.
struct Stalls {
  double phases = 0;  // Phases in which the block moves no bytes in global memory.
  double passes = 0;  // Through shared memory, for each chunk.
};

// The axes along which a side is contiguous, or has only gaps that are too short to skip.
struct Chain {
  PerAxis<int> axes;
  PerAxis<double> strides;  // In bytes.
  double element_bytes = 0;
  bool ends_at_gap = false;
};

// A typical member of a Class, on a card.
struct Setting {
  Card card;
  PerAxis<double> extents;
  double bytes = 0;  // The mean of what is read and what is written.
  Chain source;
  Chain destination;
  double source_gaps = 0;  // The bytes in the chain's gaps, for each byte of its elements.
};

class TileEstimate {
 public:
  // All must outlive this.
  TileEstimate(const ProblemClass& of_class, const Setting& setting, const Choice& of_choice,
               const Tile& of_tile, const std::vector<Loop>& loops, Int blocks_per_sm);

  // `scale` shrinks the tile's windows, to give the run of a part of it.
  [[nodiscard]] Run source_run(double scale = 1) const;
  [[nodiscard]] Run destination_run() const;

  // Whether L2 evicts much that a tile reads and leaves to its neighbour.
  [[nodiscard]] bool loses_reads() const;

  // The thread turns that `items` take, rounded up to whole warps, for each useful chunk.
  [[nodiscard]] double turns(Int items) const {
    return real(round_up(items, kWarpThreads)) / chunks;
  }

  // The destination rows that end inside a chunk, for each useful chunk.
  [[nodiscard]] double row_edges() const;

  // The terms of DRAM, of starting threads and blocks, and of latency.
  void add_common(const Run& source, const Stalls& stalls, CostSum& sum) const;

  // The loads of the further inputs, for a kernel that makes `vector` elements at once.
  void add_inputs(Int vector, CostSum& sum) const;

  // For a kernel that loads into registers beside shared memory. Such loads wait in L1.
  void add_loads_through_l1(CostSum& sum) const;

  const ProblemClass& problem_class;
  const PerAxis<double>& extents;
  const Choice& choice;
  const Tile& tile;
  const double overlap;  // Above 1 if neighbouring tiles overlap.
  const double fill;     // The share of a tile that is useful.
  // A chunk that is moved is one read and one written, in a plain permute. In general it is:
  const double written;         // so many chunks stored,
  const double further;         // so many read of the further inputs and the destination,
  const double read;            // and so many read of the source.
  const double chunks;          // The chunks that a typical block really moves.
  const double chunk_elements;  // In the destination.
  const double chunks_per_thread;
  const double index_work;  // What a division costs: 1 if it is by a constant.
  const double unbuffered;  // The share of the writes that the kernel must wait for DRAM to take.

 private:
  [[nodiscard]] double extent_of(const PerAxis<int>& axes) const;
  [[nodiscard]] double covered(int axis, double scale) const;
  [[nodiscard]] double distance_to(int axis) const;
  [[nodiscard]] Run run_along(const Chain& chain, const TileSide& side, Int pointer_alignment,
                              Int AxisClass::*stride_multiple, double scale) const;
  [[nodiscard]] double unbroken_bytes() const;
  [[nodiscard]] double lost_spill(const Run& first, double unit) const;
  [[nodiscard]] double bytes_in_flight() const;
  void add_reads(const Run& source, CostSum& sum) const;
  void add_writes(CostSum& sum) const;
  void add_latency(const Stalls& stalls, CostSum& sum) const;
  void add_start_and_end(CostSum& sum) const;

  const Setting& setting_;
  const std::vector<Loop>& loops_;
  double blocks_;
};

}  // namespace permuted
