// Moves tiles in three steps, so that memory is only ever read and written in long runs:
//
//   source --fetch--> buffer, in the source's order --turn--> buffer, in the destination's order
//          --emit, through the Expression--> destination
//
// Rows that lie a power of two apart share cache sets, so turning them where they lie would thrash
// the cache. A step that has nothing to do is left out.
#pragma once

#include "core/cpu/host_expression.hpp"
#include "core/cpu/host_tiles.hpp"
#include "core/cpu/host_turn.hpp"

namespace permuted {

// For one thread. All that it has written is visible once it is destroyed.
class HostMover {
 public:
  // The problem must outlive this.
  HostMover(const Canonical& problem, Int most_elements);
  ~HostMover();
  HostMover(const HostMover&) = delete;
  HostMover& operator=(const HostMover&) = delete;

  void move(HostTile tile, HostBases bases);

 private:
  std::byte* buffer(int number);
  void save_source(HostTile& tile, HostBases& bases);
  void fetch(HostTile& tile, HostBases& bases, OperandId side);
  void reorder(HostTile& tile, HostBases& bases);
  void stream_lines(HostTile& tile, const HostBases& bases, std::size_t run_axes, Int run_bytes);
  void emit(const HostTile& tile, const HostBases& bases);
  void convert_run(const std::byte* from, std::byte* to, Int count);

  const DefaultArithmetic rounding_;
  const Canonical& problem_;
  Int element_bytes_;
  Int buffer_bytes_;
  bool streams_;
  std::unique_ptr<HostExpression> expression_;  // Null if elements are only moved.
  HostTurner turner_;
  std::unique_ptr<std::byte[]> buffers_;  // NOLINT(modernize-avoid-c-arrays): it is not zeroed
  std::vector<std::byte> saved_;
  std::vector<Int> starts_;
  std::vector<Int> destination_starts_;
};

}  // namespace permuted
