#include "core/host_copy.hpp"

#include <optional>

#include "core/addresses.hpp"
#include "core/conversion.hpp"
#include "core/host_tiles.hpp"
#include "core/parallel.hpp"

namespace permuted {
namespace {

// Enough work to be worth a thread.
constexpr Int kTaskBytes = kMiB;

Int page_at(const void* indices, int index_bytes, Int position) {
  if (index_bytes == 0) return position;
  return index_bytes == 4 ? static_cast<const std::int32_t*>(indices)[position]
                          : static_cast<const Int*>(indices)[position];
}

const std::byte* advanced(const void* pointer, Int bytes) {
  return static_cast<const std::byte*>(pointer) + bytes;
}

// `turn` counts through the pages, then the tensors. Nothing if an index says to skip it.
std::optional<HostBases> bases_of(const Canonical& problem, const Pointers& pointers, Int turn) {
  const PageAxis& pages = problem.values.pages;
  const Int position = turn % pages.count;
  const Int from = page_at(pointers.source_pages, problem.stages.source_index_bytes, position);
  const Int to =
      problem.stages.in_place
          ? from
          : page_at(pointers.destination_pages, problem.stages.destination_index_bytes, position);
  if (from < 0 || from >= pages.source_extent || to < 0 || to >= pages.destination_extent)
    return std::nullopt;
  return HostBases{static_cast<std::byte*>(destinations_of(pointers)[turn / pages.count]) +
                       to * pages.destination_stride,
                   advanced(sources_of(pointers)[turn / pages.count], from * pages.source_stride),
                   advanced(pointers.scale, from * pages.scale_stride),
                   advanced(pointers.bias, from * pages.bias_stride)};
}

}  // namespace

void host_copy(Problem problem, const Pointers& pointers, const ProgressSink& progress) {
  if (problem.elements() == 0) return;
  check_addresses(problem, pointers);
  // The host needs no alignment, so elements may be as wide as the strides allow.
  problem.source.alignment = problem.destination.alignment = kFullAlignment;
  const Canonical canonical = canonicalize(problem);
  const HostTiles tiling(canonical);
  const Int tiles = tiling.tiles();
  in_parts(tiles * canonical.pages(), ceil_div(kTaskBytes, tiling.tile_bytes()),
           [&](Int begin, Int end) {
             const DefaultArithmetic arithmetic;
             Int bytes = 0;
             for (Int i = begin; i < end; ++i) {
               if (const std::optional<HostBases> bases = bases_of(canonical, pointers, i / tiles))
                 bytes += tiling.move_tile(i % tiles, *bases);
             }
             if (progress) progress(bytes);
           });
}

}  // namespace permuted
