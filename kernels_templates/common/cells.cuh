// Deals the cells of a table out to the block's threads, in the order of its rows. Where it costs
// no further round, each round takes whole rows. A thread then stays in its column and moves down
// by a constant, so most of its arithmetic is done once.
#pragma once

#include "common/division.cuh"

namespace permuted::device {

struct Cell {
  U32 row;
  U32 column;
};

// The cells that a round takes.
template <U32 kRows, U32 kColumns, U32 kThreads>
PERMUTED_INLINE constexpr U32 cells_at_once() {
  constexpr U32 kWholeRows = kThreads / kColumns;
  return kWholeRows * ceil_div(kRows * kColumns, kThreads) >= kRows ? kWholeRows * kColumns
                                                                    : kThreads;
}

template <U32 kColumns, U32 kAtOnce>
PERMUTED_INLINE Cell cell_at(U32 thread, U32 round) {
  constexpr bool kTakesRows = kAtOnce % kColumns == 0;
  const Division parts = divide_in_tile<kColumns>(kTakesRows ? thread : thread + round * kAtOnce);
  return {parts.quotient + (kTakesRows ? round * (kAtOnce / kColumns) : 0), parts.remainder};
}

// Calls visit(cell, round).
template <U32 kRows, U32 kColumns, U32 kThreads, class Visit>
PERMUTED_INLINE void for_each_cell(Visit visit) {
  constexpr U32 kAtOnce = cells_at_once<kRows, kColumns, kThreads>();
  const U32 thread = hardware::known_below(static_cast<U32>(get_local_id(0)), kThreads);
  if (thread >= kAtOnce) return;
  for_each_item<kRows * kColumns, kAtOnce>(
      [&](U32, U32 round) { visit(cell_at<kColumns, kAtOnce>(thread, round), round); });
}

// The same without unrolling. Each thread gets the same cells. Calls visit(cell).
template <U32 kRows, U32 kColumns, U32 kThreads, class Visit>
PERMUTED_INLINE void for_each_cell_rolled(Visit visit) {
  constexpr U32 kAtOnce = cells_at_once<kRows, kColumns, kThreads>();
  if (get_local_id(0) >= kAtOnce) return;
  for_each_item_rolled<kRows * kColumns, kAtOnce>(
      [&](U32 item) { visit(cell_at<kColumns, kAtOnce>(item, 0)); });
}

}  // namespace permuted::device
