#include "jit/strategies/tiled/terms.hpp"

namespace permuted::strategies::tiled {
namespace {

// The divisions that it takes to find a row. With constant strides, the first axis needs none.
double row_divisions(const TileEstimate& estimate, const TileSide& side, const TileSide& other) {
  const double axes = length_of(side.window.axes) + length_of(only_in(side, other));
  return estimate.problem_class.is_exact() ? std::max(axes - 1, 0.0) : axes * estimate.index_work;
}

// The requests to L2 beyond one for each 128 bytes, from rows that start or end in mid-line.
double extra_lines(Int row_bytes, Int alignment) {
  return real(128 - std::min<Int>(alignment, 128)) / real(row_bytes);
}

void add_fetch(const TileEstimate& estimate, CostSum& sum) {
  const TileRows& rows = estimate.tile.rows;
  const double fetches = estimate.turns(rows.source_rows * rows.fetch_chunks);
  const double lines = extra_lines(rows.source_row_bytes, rows.source_alignment);
  const double source_bytes = real(rows.tile_bytes) * (estimate.read / estimate.written);
  // Along a broadcast axis, a tile fetches one row again and again.
  const double repeats = estimate.problem_class.inner_source_step == 0
                             ? std::min(real(rows.source_rows), estimate.extents[0])
                             : 1;
  sum.add(
      kSourceRefetch,
      std::max(real(rows.fetched_bytes()) / source_bytes * estimate.overlap * repeats - 1, 0.0));
  sum.add(kIssueFetches, fetches);
  if (rows.realigns_source) sum.add(kIssueShifts, fetches);
  if (estimate.choice.holds_fetches) {
    estimate.add_loads_through_l1(sum);
  } else {
    sum.add(kThroughCopies, 1);
  }
  sum.add(kIssueDivisions,
          fetches * row_divisions(estimate, estimate.choice.destination, estimate.choice.source));
  sum.add(kPassesSourceLines, lines);
}

// The arithmetic that finds where each gathered element lies in shared memory.
double place_work(const TileEstimate& estimate, const Gather& gather, double gathers) {
  const Choice& choice = estimate.choice;
  const double elements = gathers * estimate.chunk_elements;
  const double modes = length_of(gather.source_row_of_position) +
                       length_of(gather.byte_of_position) - (gather.table == Table::kNone ? 1 : 0);
  double work = elements * std::max(modes, 0.0) / gather.vectors_per_item;
  if (gather.table == Table::kPlaces) {
    const double entry = modes + 1 + row_divisions(estimate, choice.destination, choice.source);
    work = std::min(work, entry * real(gather.segment_elements) / estimate.chunks + gathers);
  }
  // Offsets that vary along a row are found for each position, as places are.
  const double offset_work =
      (offsets_within_store(estimate.problem_class, choice).any() ? 1 : 0) *
      (length_of(choice.destination.whole) + 2 * length_of(choice.destination.window.axes));
  return work + elements * offset_work / gather.vectors_per_item;
}

// Returns the turns over the store buffer, which only misaligned rows pass through.
double add_store(const TileEstimate& estimate, const Gather& gather, double gathers, CostSum& sum) {
  const TileRows& rows = estimate.tile.rows;
  const double stores = rows.realigns_destination
                            ? estimate.turns(rows.destination_rows * rows.store_chunks)
                            : gathers * real(kChunkBytes / rows.vector_bytes);
  const double geometries = estimate.problem_class.stages.has_further_offsets() ? 2 : 1;
  sum.add(kIssueStores, stores);
  sum.add(kIssueDivisions,
          geometries * stores *
              row_divisions(estimate, estimate.choice.source, estimate.choice.destination));
  sum.add(kPassesDestinationRows,
          estimate.written / real(std::max(rows.destination_row_bytes, kChunkBytes)));
  if (!rows.realigns_destination) {
    const Int stretch = gather.threads_along * rows.vector_bytes;
    if (stretch < rows.destination_row_bytes)
      sum.add(kShortStores, estimate.unbuffered * std::max(128 / real(stretch) - 1, 0.0));
    if (rows.vector_bytes < kChunkBytes)
      sum.add(kNarrowStores,
              estimate.unbuffered * real(kChunkBytes / rows.vector_bytes) * estimate.written);
    return 0;
  }
  const double edges = estimate.row_edges();
  sum.add(kPassesStoreBuffer, stores);
  sum.add(kIssueEdgePieces, edges * estimate.chunk_elements);
  sum.add(kWaitEdges, 1);
  return stores;
}

}  // namespace

void add_terms(const TileEstimate& estimate, const Gather& gather, CostSum& sum) {
  const double gathers = estimate.written / estimate.fill / std::sqrt(gather.busy_share);
  const double element_work = gathers * estimate.chunk_elements;
  const double places = place_work(estimate, gather, gathers);

  add_fetch(estimate, sum);
  estimate.add_inputs(
      estimate.tile.rows.vector_bytes / estimate.problem_class.destination_element_bytes, sum);
  sum.add(kIssueGathers, element_work);
  sum.add(kIssuePlaces, places);
  sum.add(kWaitPlaces, places * estimate.chunks_per_thread);
  // A bundle's elements must still be taken apart, so it counts as no better than no conflict.
  const double ways = std::max(gather.conflict_ways / real(gather.bundle_segments), 1.0);
  const double passes = estimate.chunk_elements *
                        std::max(real(estimate.problem_class.element_bytes) / 4, 1.0) * ways *
                        estimate.written / estimate.fill;
  sum.add(kPassesGather, passes);
  const double buffered = add_store(estimate, gather, gathers, sum);
  estimate.add_common(estimate.source_run(),
                      {.phases = 1 + buffered * estimate.fill, .passes = passes}, sum);
}

}  // namespace permuted::strategies::tiled
