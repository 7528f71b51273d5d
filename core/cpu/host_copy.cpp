#include "core/cpu/host_copy.hpp"

#include <optional>

#include "core/bind/addresses.hpp"
#include "core/cpu/host_mover.hpp"
#include "core/cpu/host_nibbles.hpp"
#include "core/cpu/workers.hpp"

namespace permuted {
namespace {

// Enough work to be worth a thread.
constexpr Int kTaskBytes = kMiB;

Int page_at(const void* indices, int index_bytes, Int position) {
  if (index_bytes == 0) return position;
  return index_bytes == 4 ? static_cast<const std::int32_t*>(indices)[position]
                          : static_cast<const Int*>(indices)[position];
}

// `turn` counts through the pages, then the tensors. Returns nothing if a page index is out of
// range, which means that the page is skipped.
std::optional<HostBases> bases_of(const Canonical& problem, const Pointers& pointers, Int turn) {
  const PageAxis& pages = problem.values.pages;
  std::array<Int, kSides> page_of_side{};
  for (const OperandRow& row : kPageIndexRows) {
    page_of_side[row.side] = page_at(
        row.address_in(pointers), problem.stages.operands[row.id].index_bytes, turn % pages.count);
  }
  if (problem.stages.in_place) page_of_side[kDestination] = page_of_side[kSource];

  HostBases bases{};
  for (const OperandRow& row : kStridedRows) {
    const OperandId side = row.is_written() ? kDestination : kSource;
    const Int page = page_of_side[side];
    if (page < 0 || page >= pages.extents[side]) return std::nullopt;
    const Int tensor = row.role == Role::kSide ? turn / pages.count : 0;
    const Int slots =
        side == kDestination && problem.stages.has_slots ? problem.further.slots_per_page : 0;
    const Int offset = slots > 0 ? page / slots * problem.further.page_stride +
                                       page % slots * pages.strides[row.id]
                                 : page * pages.strides[row.id];
    bases[row.id] =
        static_cast<std::byte*>(const_cast<void*>(row.addresses_in(pointers)[tensor])) + offset;
  }
  return bases;
}

void copy_nibbles(const Canonical& problem, const Pointers& pointers, const ProgressSink& progress,
                  int threads) {
  for (Int tensor = 0; tensor < problem.tensors; ++tensor) {
    const HostBases bases = bases_of(problem, pointers, tensor).value();
    const auto move_part = [&](Int begin, Int end) {
      move_nibbles(problem, bases, begin, end);
      if (progress) progress(end - begin);
    };
    in_parts(problem.elements() / 2, kTaskBytes, move_part, threads);
  }
}

}  // namespace

void host_copy(Problem problem, const Pointers& pointers, const ProgressSink& progress,
               int threads) {
  if (problem.elements() == 0) return;
  check_addresses(problem, pointers);
  // The host needs no alignment, so elements may be as wide as the strides allow.
  problem.source().alignment = problem.destination().alignment = kFullAlignment;
  const Canonical canonical = canonicalize(problem);
  if (canonical.stages.has_nibbles) return copy_nibbles(canonical, pointers, progress, threads);
  const HostTiles tiling(canonical);
  const Int tiles = tiling.count();
  const bool shares_pool = problem.can_share_pool();
  const auto move_tiles = [&](Int begin, Int end) {
    HostMover mover(canonical, tiling.most_elements());
    Int elements = 0;
    for (Int i = begin; i < end; ++i) {
      const std::optional<HostBases> bases = bases_of(canonical, pointers, i / tiles);
      if (!bases || (shares_pool && (*bases)[kSource] == (*bases)[kDestination])) continue;
      const HostTile tile = tiling.at(i % tiles);
      mover.move(tile, *bases);
      elements += tile.elements();
    }
    if (progress) progress(elements * canonical.destination().element_bytes);
  };
  const Int tile_bytes = tiling.most_elements() * canonical.source().element_bytes;
  in_parts(tiles * canonical.pages(), ceil_div(kTaskBytes, tile_bytes), move_tiles, threads);
}

}  // namespace permuted
