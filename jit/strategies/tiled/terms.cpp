#include "jit/strategies/tiled/terms.hpp"

#include <bit>

namespace permuted::strategies::tiled {
namespace {

// The divisions that it takes to find a row. With constant strides, the first axis needs none.
double row_divisions(const Appraisal& appraisal, const TileSide& side, const TileSide& other) {
  const double axes = length_of(side.window.axes) + length_of(only_in(side, other));
  return appraisal.problem_class.is_exact() ? std::max(axes - 1, 0.0) : axes * appraisal.index_work;
}

// The requests to L2 beyond one for each 128 bytes, from rows that start or end in mid-line.
double extra_lines(Int row_bytes, Int alignment) {
  return real(128 - std::min<Int>(alignment, 128)) / real(row_bytes);
}

void add_fetch(const Appraisal& appraisal, Bill& bill) {
  const TileRows& rows = appraisal.tile.rows;
  const double fetches = appraisal.turns(rows.source_rows * rows.fetch_chunks);
  const double lines = extra_lines(rows.source_row_bytes, rows.source_alignment);
  const double source_bytes = real(rows.tile_bytes) * (2 / appraisal.written - 1);
  // Along a broadcast axis, a tile fetches one row again and again.
  const double repeats = appraisal.problem_class.inner_source_step == 0
                             ? std::min(real(rows.source_rows), appraisal.extents[0])
                             : 1;
  bill.add(kSourceRefetch,
           real(rows.fetched_bytes()) / source_bytes * appraisal.overlap * repeats - 1);
  bill.add(kIssueFetches, fetches);
  if (rows.realigns_source) bill.add(kIssueShifts, fetches);
  if (appraisal.choice.holds_fetches) {
    appraisal.add_loads_through_l1(bill);
  } else {
    bill.add(kThroughCopies, 1);
  }
  bill.add(kIssueDivisions, fetches * row_divisions(appraisal, appraisal.choice.destination,
                                                    appraisal.choice.source));
  bill.add(kPassesSourceLines, lines);
}

// The arithmetic that finds where each gathered element lies in shared memory.
double place_work(const Appraisal& appraisal, const Gather& gather, double gathers) {
  const Choice& choice = appraisal.choice;
  const double elements = gathers * appraisal.chunk_elements;
  const double modes = length_of(gather.source_row_of_position) +
                       length_of(gather.byte_of_position) - (gather.table == Table::kNone ? 1 : 0);
  double work = elements * std::max(modes, 0.0) / gather.vectors_per_item;
  if (gather.table == Table::kPlaces) {
    const double entry = modes + 1 + row_divisions(appraisal, choice.destination, choice.source);
    work = std::min(work, entry * real(gather.segment_elements) / appraisal.chunks + gathers);
  }
  // Tracks that vary along a row are found for each position, as places are.
  const double track_work =
      std::popcount(pairs_within_store(appraisal.problem_class, choice)) *
      (length_of(choice.destination.whole) + 2 * length_of(choice.destination.window.axes));
  return work + elements * track_work / gather.vectors_per_item;
}

// Returns the turns over the store buffer, which only misaligned rows pass through.
double add_store(const Appraisal& appraisal, const Gather& gather, double gathers, Bill& bill) {
  const TileRows& rows = appraisal.tile.rows;
  const double stores = rows.realigns_destination
                            ? appraisal.turns(rows.destination_rows * rows.store_chunks)
                            : gathers * real(kChunkBytes / rows.vector_bytes);
  const double geometries = 1 + length_of(appraisal.problem_class.stages.track_pairs());
  bill.add(kIssueStores, stores);
  bill.add(kIssueDivisions,
           geometries * stores *
               row_divisions(appraisal, appraisal.choice.source, appraisal.choice.destination));
  bill.add(kPassesDestinationRows,
           appraisal.written / real(std::max(rows.destination_row_bytes, kChunkBytes)));
  if (!rows.realigns_destination) {
    const Int stretch = gather.threads_along * rows.vector_bytes;
    if (stretch < rows.destination_row_bytes)
      bill.add(kShortStores, appraisal.unbuffered * std::max(128 / real(stretch) - 1, 0.0));
    if (rows.vector_bytes < kChunkBytes)
      bill.add(kNarrowStores,
               appraisal.unbuffered * real(kChunkBytes / rows.vector_bytes) * appraisal.written);
    return 0;
  }
  const double edges = appraisal.row_edges();
  bill.add(kPassesStoreBuffer, stores);
  bill.add(kIssueEdgePieces, edges * appraisal.chunk_elements);
  bill.add(kWaitEdges, 1);
  return stores;
}

}  // namespace

void add_terms(const Appraisal& appraisal, const Gather& gather, Bill& bill) {
  const double gathers = appraisal.written / appraisal.fill / std::sqrt(gather.busy_share);
  const double element_work = gathers * appraisal.chunk_elements;
  const double places = place_work(appraisal, gather, gathers);

  add_fetch(appraisal, bill);
  bill.add(kIssueGathers, element_work);
  bill.add(kIssuePlaces, places);
  bill.add(kWaitPlaces, places * appraisal.chunks_per_thread);
  // A bundle's elements must still be taken apart, so it counts as no better than no conflict.
  const double ways = std::max(gather.conflict_ways / real(gather.bundle_segments), 1.0);
  const double passes = appraisal.chunk_elements *
                        std::max(real(appraisal.problem_class.element_bytes) / 4, 1.0) * ways *
                        appraisal.written / appraisal.fill;
  bill.add(kPassesGather, passes);
  const double buffered = add_store(appraisal, gather, gathers, bill);
  appraisal.add_common(appraisal.source_run(),
                       {.phases = 1 + buffered * appraisal.fill, .passes = passes}, bill);
}

}  // namespace permuted::strategies::tiled
