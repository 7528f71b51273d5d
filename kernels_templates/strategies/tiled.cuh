// The tiled permute. A block moves one tile through shared memory, and touches global memory only
// in aligned 16-byte chunks, at any rank, pitch or pointer.
//
//        a source row: whole axes x the source window
//        <------------------------------>
//       +--+--+--+--+--+--+--+--+--+--+--+   ^
//       |  |  |  |  |##|  |  |  |  |  |  |   |  a destination row:
//       |  |  |  |  |##|  |  |  |  |  |  |   |  whole axes x the destination window
//       |  |  |  |  |##|  |  |  |  |  |  |   |
//       +--+--+--+--+--+--+--+--+--+--+--+   v
//
// Each row is contiguous on its own side, but for short gaps in the source. A row's whole axes are
// its "unit".
//
//   1. fetch    Aligned chunks of each source row go to shared memory as they are. A misaligned row
//               lands a few bytes late; that shift is noted in a table.
//   2. gather   Threads pick single elements and pack them into chunks of destination rows.
//               One read may bring the elements of 2 or 4 neighbouring rows.
//               On the way they pass the expression and the padding, if there are any.
//   3. store    Aligned rows go straight out. Others are realigned through the store buffer.
//               Tiles then overlap a little, so that each sector is written by one block.
//               Or else the gather packs less than a chunk, as much as the rows are aligned to.
//
//   shared memory    [ fetched source rows | table | store buffer | staged inputs ]
//                    0                     ^       ^ kStoreOffset
//                                          kTableOffset
//
// With kStoreOffset at zero, the store buffer takes the place of the rest once all is gathered.
// That leaves more of the SM's memory to L1, where loads into registers wait.
//
// A staged input's buffer is a copy of the source's at the scale of its own elements. So one place
// finds an element in all of them.
//
// A block ends after its one tile, and many blocks share an SM. Persistent blocks with a pipeline,
// longer windows and fewer blocks each cost an H100 about 0.05 of copy speed.
#pragma once

#include "common/cells.cuh"
#include "common/constants.cuh"

namespace permuted::device {

struct TiledConstants : WindowConstants {
  // The shape of the tile. Each of these three is WholeAxes.
  struct SourceRowAxes;             // With the destination's window, they count the source rows.
  struct DestinationRowAxes;        // With the source's window, they count the destination rows.
  struct DestinationUnitAxes;       // A destination unit's axes, if there are further offsets.
  static const bool kSharedWindow;  // The destination's window runs along source rows too.
  static const U32 kSourceUnitBytes;
  static const U32 kDestinationUnitBytes;

  // The fetch.
  static const bool kPrefetches;  // Each read draws 256 bytes into L2.
  // Chunks pass through registers. An asynchronous copy needs none, but it asks L2 twice for a line
  // that does not land in one row of the banks.
  static const bool kHoldsFetches;
  static const bool kRealignsSource;  // Source rows may start or end inside a chunk.
  static const bool kClipsSource;     // A chunk may reach past an end of the source.
  static const U32 kFetchChunks;      // Enough to cover a source row at any shift.
  static const U32 kFetchPitch;       // From one row to the next in shared memory, in bytes.
  static const U32 kRowsPerPad;       // A chunk of padding follows this many rows,
  static const U32 kBytesPerPad;      // and this many bytes within a row, unless that is zero.

  // The gather. It cuts destination rows into equal segments. The three types are StaticLayouts.
  static const U32 kSegmentElements;
  static const U32 kVectorBytes;  // What a thread packs and stores at once: mostly a chunk.
  struct SourceRowOfPosition;     // From a position in a segment to the source row that holds it,
  struct ByteOfPosition;          // and to its byte in that row, for the first segment.
  // A bundle is this many neighbouring segments, whose elements lie side by side in one aligned
  // word.
  static const U32 kBundleSegments;
  struct ByteOfBundle;                     // What a later bundle adds to that byte.
  static const U32 kThreadsAlongSegment;   // Neighbouring threads that take neighbouring vectors.
  static const U32 kThreadsAcrossBundles;  // Threads that take the same vector of other bundles.
  // The table may hold each position's offset in shared memory (its place), or each source row's
  // shift. With neither, threads work the shifts out.
  static const bool kTabulatesPlaces;
  static const bool kTabulatesShifts;
  static const U32 kTableOffset;

  // The store.
  static const bool kRealignsDestination;  // Destination rows may start or end inside a vector.
  static const U32 kBoundaryBytes;  // Blocks meet at destination addresses that are its multiples.
  static const U32 kStoreChunks;    // Enough to cover a block's share of a row, in whole sectors.
  static const U32 kStoreOffset;
  static const U32 kStorePitch;  // From one row of the store buffer to the next, in bytes.
};

template <class Plan>
class Tiled {
  using Index = typename Plan::Index;
  using Offsets = OffsetsOf<Plan>;
  using SourceWindow = typename Plan::SourceWindow;
  using DestinationWindow = typename Plan::DestinationWindow;
  using SourceRowAxes = typename Plan::SourceRowAxes;
  using DestinationRowAxes = typename Plan::DestinationRowAxes;

  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kSourceBytes = Plan::kElementBytes;
  static constexpr U32 kElementBytes = Plan::kDestinationElementBytes;
  static constexpr U32 kVectorBytes = Plan::kVectorBytes;
  static constexpr U32 kVectorElements = kVectorBytes / kElementBytes;
  static constexpr U32 kSegmentVectors = ceil_div(Plan::kSegmentElements, kVectorElements);
  static constexpr U32 kSourceRows =
      SourceRowAxes::kSize * (Plan::kSharedWindow ? 1 : DestinationWindow::kSize);
  static constexpr U32 kDestinationRows = DestinationRowAxes::kSize * SourceWindow::kSize;
  static constexpr U32 kDestinationRowBytes =
      Plan::kDestinationUnitBytes * DestinationWindow::kSize;
  static constexpr U32 kSourceRowBytes =
      Plan::kSourceUnitBytes *
      (Plan::kSharedWindow ? DestinationWindow::kSize : SourceWindow::kSize);

  static constexpr U32 kSegmentBytes = Plan::kSegmentElements * kElementBytes;
  static constexpr U32 kSegmentsPerRow = kDestinationRowBytes / kSegmentBytes;
  static constexpr U32 kSegments = kDestinationRows * kSegmentsPerRow;
  static constexpr U32 kBundleSegments = Plan::kBundleSegments;
  static constexpr U32 kBundles = kSegments / kBundleSegments;
  static constexpr U32 kAlong = Plan::kThreadsAlongSegment;
  static constexpr U32 kAcross = Plan::kThreadsAcrossBundles;
  static constexpr U32 kColumns = kSegmentVectors * kAcross;
  static constexpr U32 kColumnBundles = ceil_div(kBundles, kAcross);
  static constexpr U32 kColumnVectors = kColumnBundles * kBundleSegments;
  static constexpr U32 kThreadVectors = ceil_div(kColumns, kThreads) * kColumnVectors;
  static constexpr bool kHasFurtherOffsets = Plan::kInputs + Plan::kMasks > 0;
  static constexpr bool kReusesFetchBuffer = Plan::kStoreOffset == 0;

  static_assert(kHasSoundConstants<Plan>);
  static_assert(kSegmentVectors % kAlong == 0 && kDestinationRowBytes % kSegmentBytes == 0);
  static_assert(kDestinationRows % kBundleSegments == 0);
  static_assert(kBundleSegments == 1 || (Plan::Expression::kIsEmpty && Plan::kMasks == 0),
                "bundles pass no stages");
  static_assert(Plan::kFetchChunks * kChunkBytes >= kSourceRowBytes, "a fetch covers its row");
  static_assert(Plan::kFetchPitch >= Plan::kFetchChunks * kChunkBytes &&
                    Plan::kTableOffset >= kSourceRows * Plan::kFetchPitch &&
                    (kReusesFetchBuffer || Plan::kStoreOffset >= Plan::kTableOffset) &&
                    Plan::kStorePitch >= kDestinationRowBytes,
                "nothing in shared memory overlaps");
  static_assert(Plan::kFetchPitch % kChunkBytes == 0 && Plan::kBytesPerPad % kChunkBytes == 0 &&
                    Plan::kTableOffset % kChunkBytes == 0 &&
                    Plan::kStoreOffset % kChunkBytes == 0 && Plan::kStorePitch % kChunkBytes == 0,
                "chunks in shared memory are aligned");
  static_assert(Plan::kBytesPerPad == 0 || !Plan::kRealignsSource,
                "padding within a row cannot follow a shift that is known only at run time");
  static_assert(Plan::kRealignsDestination || (Plan::kBoundaryBytes == 1 && !Plan::kCrops),
                "only the store buffer can cut a row short");
  static_assert(kVectorBytes == kChunkBytes || !Plan::kRealignsDestination,
                "the store buffer takes whole chunks");

  using Vector = Bits<kVectorBytes>;
  using Read = Bits<kSourceBytes * kBundleSegments>;
  using Inputs = InputElements<Plan, kVectorElements>;

 public:
  PERMUTED_INLINE explicit Tiled(const Tensors<Plan>& tensors)
      : tensors_(tensors),
        corner_(Plan::Grid::corner(tensors.geometry, tensors.tile)),
        source_count_(SourceWindow::inside(tensors.geometry, corner_.source_start)),
        destination_count_(DestinationWindow::inside(tensors.geometry, corner_.destination_start)) {
  }

  PERMUTED_INLINE void run() const {
    if (SourceWindow::kMayBeEmpty && (source_count_ == 0 || destination_count_ == 0)) return;
    Inputs inputs[kThreadVectors];
    fetch([&] {
      if constexpr (Plan::Expression::kReadsDestination) prefetch_destination();
      if constexpr (Plan::kInputs > 0) fetch_inputs(inputs);
      if constexpr (Plan::kTabulatesPlaces) tabulate_places();
      if constexpr (Plan::kTabulatesShifts) tabulate_shifts();
    });
    barrier();
    if constexpr (Plan::kRealignsDestination) {
      fill_store_buffer(inputs);
      barrier();
      store_realigned_chunks();
      store_row_edges();
    } else {
      gather(inputs, [&](Spot spot, Vector vector) {
        store_global_if(
            has_destination_row(spot.row) && spot.byte < destination_row_bytes(spot.row),
            tensors_.destination_at(destination_row(spot.row) + spot.byte), vector);
      });
    }
  }

 private:
  PERMUTED_INLINE bool has_source_row(U32 row) const {
    return Plan::kSharedWindow || row < destination_count_ * SourceRowAxes::kSize;
  }
  PERMUTED_INLINE bool has_destination_row(U32 row) const {
    return row < source_count_ * DestinationRowAxes::kSize;
  }

  PERMUTED_INLINE U32 source_row_bytes() const {
    return Plan::kSourceUnitBytes * (Plan::kSharedWindow ? destination_count_ : source_count_);
  }
  PERMUTED_INLINE U32 destination_row_bytes(U32 row) const {
    const U32 bytes = Plan::kDestinationUnitBytes * destination_count_;
    if constexpr (!Plan::kCrops) return bytes;
    return room_at(tensors_, offsets_of_row(row) + offsets_along_row(0, ~0U), bytes);
  }

  // Of all but the source's window, along which the row is contiguous.
  PERMUTED_INLINE Offsets across_source_rows(U32 row) const {
    const auto [step, in_unit] = divide_below<SourceRowAxes::kSize, kSourceRows>(row);
    return SourceRowAxes::at(tensors_.geometry, in_unit) +
           DestinationWindow::at(tensors_.geometry, corner_.destination_start + step);
  }
  PERMUTED_INLINE Index source_row(U32 row) const {
    return corner_.offsets.source() + corner_.source_start * Plan::kSourceUnitBytes +
           across_source_rows(row).source();
  }
  PERMUTED_INLINE Index destination_row(U32 row) const {
    return corner_.offsets.destination() + corner_.destination_start * Plan::kDestinationUnitBytes +
           across_destination_rows(row).destination();
  }
  PERMUTED_INLINE Offsets across_destination_rows(U32 row) const {
    const auto [step, in_unit] = divide_below<DestinationRowAxes::kSize, kDestinationRows>(row);
    return DestinationRowAxes::at(tensors_.geometry, in_unit) +
           SourceWindow::at(tensors_.geometry, corner_.source_start + step);
  }

  // An element's further offsets are the sum of a part for its destination row, and one for its
  // position there.
  PERMUTED_INLINE Offsets offsets_of_row(U32 row) const {
    return corner_.offsets + across_destination_rows(row);
  }
  PERMUTED_INLINE Offsets offsets_along_row(U32 position,
                                            U32 wanted = Plan::kOffsetsWithinStore) const {
    if constexpr (!kHasFurtherOffsets) return {};
    using UnitAxes = typename Plan::DestinationUnitAxes;
    const Division parts = divide_in_tile<UnitAxes::kSize>(position);
    return (UnitAxes::at(tensors_.geometry, parts.remainder) +
            DestinationWindow::at(tensors_.geometry, corner_.destination_start + parts.quotient))
        .only(wanted);
  }
  // Only a window of one axis has segments, so they are evenly spaced.
  PERMUTED_INLINE Offsets offsets_of_segment(U32 segment) const {
    if constexpr (!kHasFurtherOffsets) return {};
    const Division parts = divide_below<kDestinationRows, kSegments>(segment);
    const Index steps = parts.quotient * (kSegmentBytes / Plan::kDestinationUnitBytes);
    return offsets_of_row(parts.remainder) +
           DestinationWindow::at(tensors_.geometry, steps)
               .only(Plan::kSharedWindow ? Plan::kOffsetsWithinStore : 0);
  }

  // Places in shared memory. The planner chose the padding by counting bank conflicts.
  static PERMUTED_INLINE U32 fetched_row(U32 row) {
    const U32 pads = Plan::kRowsPerPad < kSourceRows ? row / Plan::kRowsPerPad : 0;
    return row * Plan::kFetchPitch + pads * kChunkBytes;
  }
  static PERMUTED_INLINE U32 padded(U32 byte) {
    if constexpr (Plan::kBytesPerPad == 0)
      return byte;
    else
      return byte + divide_in_tile<Plan::kBytesPerPad>(byte).quotient * kChunkBytes;
  }
  static PERMUTED_INLINE U32 shift_of(U32 row) { return Plan::kTableOffset + row; }
  // A thread reads four 4-byte entries at once. Those of neighbouring threads lie side by side, so
  // that the reads have no bank conflict.
  static PERMUTED_INLINE U32 entry_of(U32 vector, U32 element) {
    return Plan::kTableOffset + (element / 4 * kSegmentVectors + vector) * kChunkBytes +
           element % 4 * 4;
  }
  static PERMUTED_INLINE U32 buffered(U32 row, U32 byte) {
    return Plan::kStoreOffset + row * Plan::kStorePitch + byte;
  }

  // Calls meanwhile() while the chunks are on their way.
  template <class Meanwhile>
  PERMUTED_INLINE void fetch(Meanwhile meanwhile) const {
    Chunk held[ceil_div(kSourceRows * Plan::kFetchChunks, kThreads)];
    bool clipped = false;
    for_each_cell<kSourceRows, Plan::kFetchChunks, kThreads>([&](Cell cell, U32 round) {
      const Fetch chunk = plan_fetch(cell);
      const bool readable = !Plan::kClipsSource || tensors_.can_read(chunk.from, kChunkBytes);
      const Byte* from = tensors_.source_at(chunk.from);
      if constexpr (Plan::kHoldsFetches) {
        held[round] = load_chunk_if<Plan::kPrefetches>(chunk.is_needed && readable, from);
      } else {
        shared::fetch_chunk_if<Plan::kPrefetches>(chunk.is_needed && readable, chunk.to, from);
      }
      clipped |= chunk.is_needed && !readable;
    });
    if (!Plan::kHoldsFetches && clipped) fetch_clipped_chunks();
    meanwhile();
    if constexpr (Plan::kHoldsFetches) {
      for_each_cell<kSourceRows, Plan::kFetchChunks, kThreads>(
          [&](Cell cell, U32 round) { shared::store(plan_fetch(cell).to, held[round]); });
      if (clipped) fetch_clipped_chunks();
    } else {
      shared::wait_for_fetches();
    }
  }

  struct Fetch {
    Index from;
    U32 to;
    bool is_needed;
  };

  PERMUTED_INLINE U32 shift_at(Index start) const {
    return Plan::kRealignsSource ? bytes_past_aligned<kChunkBytes>(tensors_.source_address(start))
                                 : 0;
  }

  PERMUTED_INLINE Fetch plan_fetch(Cell cell) const {
    const U32 row = cell.row;
    const U32 byte = cell.column * kChunkBytes;
    const Index start = source_row(row);
    const U32 shift = shift_at(start);
    return {start - shift + byte, fetched_row(row) + padded(byte),
            has_source_row(row) && byte < shift + source_row_bytes()};
  }

  // The chunks that straddle the very ends of the source come element by element. A small tensor
  // waits for this, so all loads of a chunk are issued at once.
  PERMUTED_INLINE void fetch_clipped_chunks() const {
    for_each_cell_rolled<kSourceRows, Plan::kFetchChunks, kThreads>([&](Cell cell) {
      const Fetch chunk = plan_fetch(cell);
      if (!chunk.is_needed || tensors_.can_read(chunk.from, kChunkBytes)) return;
      shared::store(chunk.to, pack<kSourceBytes, kChunkBytes / kSourceBytes>([&](U32 i) {
                      const Index from = chunk.from + i * kSourceBytes;
                      return tensors_.can_read(from, kSourceBytes)
                                 ? load_global<kSourceBytes>(tensors_.source_at(from))
                                 : Bits<kSourceBytes>{};
                    }));
    });
  }

  // A column is the same vector of every kAcross-th bundle. One thread gathers all of it.
  struct Column {
    U32 vector;
    U32 first_bundle;
    U32 round;
  };

  // One vector of a column.
  struct Spot {
    U32 segment;
    U32 row;
    U32 byte;
    U32 number;  // Among the vectors of its thread. It is a constant.
  };

  template <class Visit>
  static PERMUTED_INLINE void for_each_column(Visit visit) {
    for_each_item<kColumns, kThreads>([&](U32 item, U32 round) {
      const Division along = divide_in_tile<kAlong>(item);
      const Division across = divide_below<kAcross, kColumns / kAlong>(along.quotient);
      visit(Column{along.remainder + across.quotient * kAlong,
                   hardware::known_below(across.remainder, kAcross), round});
    });
  }

  // Calls visit(bundle, the spot in its first segment, bundles from the column's first one to it).
  template <class Visit>
  static PERMUTED_INLINE void for_each_bundle(Column column, Visit visit) {
    PERMUTED_UNROLL
    for (U32 i = 0; i < kColumnBundles; ++i) {
      const U32 bundle = i * kAcross + column.first_bundle;
      if ((i + 1) * kAcross > kBundles && bundle >= kBundles) break;
      const auto [earlier, place] =
          divide_below<kDestinationRows / kBundleSegments, kBundles>(bundle);
      visit(bundle,
            Spot{bundle * kBundleSegments, place * kBundleSegments,
                 earlier * kSegmentBytes + column.vector * kVectorBytes,
                 column.round * kColumnVectors + i * kBundleSegments},
            i * kAcross);
    }
  }

  // Calls visit(spot, its segment's number within the bundle).
  template <class Visit>
  static PERMUTED_INLINE void for_each_spot(Spot first, Visit visit) {
    PERMUTED_UNROLL
    for (U32 i = 0; i < kBundleSegments; ++i)
      visit(Spot{first.segment + i, first.row + i, first.byte, first.number + i}, i);
  }

  // Starts the loads of the early inputs, and brings the staged ones into shared memory.
  PERMUTED_INLINE void fetch_inputs(Inputs (&inputs)[kThreadVectors]) const {
    for_each_column([&](Column column) {
      for_each_bundle(column, [&](U32, Spot spot, U32) {
        Plan::Inputs::for_each([&](auto input) {
          if constexpr (decltype(input)::kIsEarly) load(input, column, spot, inputs[spot.number]);
        });
      });
    });
    Plan::Inputs::for_each([&](auto input) {
      if constexpr (decltype(input)::kWay == Way::kStaged) stage(input);
    });
  }

  template <class Input>
  PERMUTED_INLINE void load(Input input, Column column, Spot spot, Inputs& inputs) const {
    const Offsets segment = offsets_of_segment(spot.segment);
    inputs.of(input).fill([&](U32 i) {
      const U32 position = column.vector * kVectorElements + (Input::kWay == Way::kUniform ? 0 : i);
      const Offsets element = segment + offsets_along_row(position);
      return Input::template load_anywhere<Loaded<Input, kVectorElements>::kWidth>(
          tensors_, element.at[Input::kOffset]);
    });
  }

  // From a place in the source's buffer to the same element's in that of a staged input.
  template <class Input>
  static PERMUTED_INLINE U32 scaled(U32 place) {
    if constexpr (Input::kBytes >= kSourceBytes) return place * (Input::kBytes / kSourceBytes);
    return place / ceil_div(kSourceBytes, Input::kBytes);
  }

  template <class Input>
  PERMUTED_INLINE void stage(Input) const {
    constexpr U32 kWidth = Input::kLoad * Input::kBytes;
    constexpr U32 kPieces = kSourceRowBytes / kSourceBytes / Input::kLoad;
    constexpr U32 kUnitBytes = Plan::kSourceUnitBytes / kSourceBytes * Input::kBytes;
    Bits<kWidth> held[ceil_div(kSourceRows * kPieces, kThreads)];
    for_each_cell<kSourceRows, kPieces, kThreads>([&](Cell cell, U32 round) {
      const Index row = (corner_.offsets + across_source_rows(cell.row)).at[Input::kOffset];
      held[round] = Input::template load_anywhere<kWidth>(
          tensors_, row + corner_.source_start * kUnitBytes + cell.column * kWidth);
    });
    for_each_cell<kSourceRows, kPieces, kThreads>([&](Cell cell, U32 round) {
      const U32 place = fetched_row(cell.row) + shift_at(source_row(cell.row)) +
                        padded(cell.column * Input::kLoad * kSourceBytes);
      shared::store(Input::kBuffer + scaled<Input>(place), held[round]);
    });
  }

  // Destination rows are cut into equal segments. An element's place in shared memory is the sum
  // of a part for its position in the segment and a part for the bundle. So a thread works out
  // the position's part once for a whole column. Calls emit(spot, vector).
  template <class Emit>
  PERMUTED_INLINE void gather(Inputs (&inputs)[kThreadVectors], Emit emit) const {
    // Then a column's bundles lie at constant distances, which cost no instruction.
    using Bundles = typename Plan::ByteOfBundle;
    constexpr bool kAddsUp = Plan::kBytesPerPad == 0 && Bundles::adds_up_at(kAcross);

    for_each_column([&](Column column) {
      U32 places[kVectorElements];
      find_places(column.vector, places);
      if constexpr (kAddsUp) {
        const U32 own = hardware::opaque(Bundles::within(column.first_bundle));
        PERMUTED_UNROLL
        for (U32& place : places) place += own;
      }
      for_each_bundle(column, [&](U32 bundle, Spot first, U32 distance) {
        const U32 base = padded(Bundles::within(kAddsUp ? distance : bundle));
        const auto read = [&](U32 i) { return shared::load<sizeof(Read)>(places[i], base); };
        if constexpr (kBundleSegments == 1) {
          read_late_inputs(column, first, places, base, inputs[first.number]);
          const auto offsets_at = [&](U32 i) {
            return offsets_of_segment(first.segment) +
                   offsets_along_row(column.vector * kVectorElements + i);
          };
          emit(first,
               evaluate_vector<kVectorElements>(tensors_, read, inputs[first.number],
                                                old_vector(first.row, first.byte), offsets_at));
        } else {
          Read reads[kVectorElements];
          PERMUTED_UNROLL
          for (U32 i = 0; i < kVectorElements; ++i) reads[i] = read(i);
          for_each_spot(first, [&](Spot spot, U32 member) {
            emit(spot, column_of<kElementBytes>(reads, member));
          });
        }
      });
    });
  }

  PERMUTED_INLINE void read_late_inputs(Column column, Spot spot,
                                        const U32 (&places)[kVectorElements], U32 base,
                                        Inputs& inputs) const {
    Plan::Inputs::for_each([&](auto input) {
      using Input = decltype(input);
      if constexpr (Input::kWay == Way::kStaged) {
        inputs.of(input).fill([&](U32 i) {
          return shared::load<Input::kBytes>(scaled<Input>(places[i]),
                                             Input::kBuffer + scaled<Input>(base));
        });
      } else if constexpr (!Input::kIsEarly) {
        load(input, column, spot, inputs);
      }
    });
  }

  PERMUTED_INLINE void fill_store_buffer(Inputs (&inputs)[kThreadVectors]) const {
    const auto store = [](Spot spot, Vector vector) {
      shared::store(buffered(spot.row, spot.byte), vector);
    };
    if constexpr (kReusesFetchBuffer) {
      Vector kept[kThreadVectors];
      gather(inputs, [&](Spot spot, Vector vector) { kept[spot.number] = vector; });
      barrier();
      for_each_column([&](Column column) {
        for_each_bundle(column, [&](U32, Spot first, U32) {
          for_each_spot(first, [&](Spot spot, U32) { store(spot, kept[spot.number]); });
        });
      });
    } else {
      gather(inputs, store);
    }
  }

  // The gather then finds the destination's old values in L2, and holds no registers for them.
  PERMUTED_INLINE void prefetch_destination() const {
    constexpr U32 kSectors = ceil_div(kDestinationRowBytes, kSectorBytes);
    for_each_cell<kDestinationRows, kSectors, kThreads>([&](Cell cell, U32) {
      const U32 row = cell.row;
      const U32 byte = cell.column * kSectorBytes;
      if (has_destination_row(row) && byte < destination_row_bytes(row))
        hardware::prefetch_written(tensors_.destination_at(destination_row(row) + byte));
    });
  }

  // Where tiles overlap, it may read what a neighbour has written already. But this block does not
  // store those elements.
  PERMUTED_INLINE Vector old_vector(U32 row, U32 byte) const {
    if (!Plan::Expression::kReadsDestination || !has_destination_row(row)) return {};
    constexpr U32 kPieceBytes = Plan::kRealignsDestination ? kElementBytes : kVectorBytes;
    const Index start = destination_row(row);
    return pack<kPieceBytes, kVectorBytes / kPieceBytes>([&](U32 i) {
      const U32 at = byte + i * kPieceBytes;
      return at < destination_row_bytes(row)
                 ? load_written<kPieceBytes>(tensors_.destination_at(start + at))
                 : Bits<kPieceBytes>{};
    });
  }

  template <class ShiftOfRow>
  static PERMUTED_INLINE U32 place_in_segment(U32 position, ShiftOfRow shift_of_row) {
    using Row = typename Plan::SourceRowOfPosition;
    using ByteInRow = typename Plan::ByteOfPosition;
    // Otherwise the last vector reaches past the segment, and its places wrap around.
    constexpr bool kIsWithin = Plan::kSegmentElements % kVectorElements == 0;
    const U32 row = kIsWithin ? Row::within(position) : Row::at(position);
    return fetched_row(row) + shift_of_row(row) +
           padded(kIsWithin ? ByteInRow::within(position) : ByteInRow::at(position));
  }

  PERMUTED_INLINE void tabulate_shifts() const {
    for_each_item_rolled<kSourceRows, kThreads>([&](U32 row) {
      shared::store<1>(shift_of(row), {{static_cast<Byte>(shift_at(source_row(row)))}});
    });
  }

  // Where many threads need the same places, each is worked out once, while the fetches are in
  // flight.
  PERMUTED_INLINE void tabulate_places() const {
    static_assert(kVectorElements % 4 == 0);
    for_each_item_rolled<kSegmentVectors * kVectorElements, kThreads>([&](U32 position) {
      const U32 place =
          place_in_segment(position, [&](U32 row) { return shift_at(source_row(row)); });
      shared::store<4>(entry_of(position / kVectorElements, position % kVectorElements), {{place}});
    });
  }

  PERMUTED_INLINE void find_places(U32 vector, U32 (&places)[kVectorElements]) const {
    PERMUTED_UNROLL
    for (U32 i = 0; i < kVectorElements; ++i) {
      if constexpr (Plan::kTabulatesPlaces) {
        places[i] = shared::load<kChunkBytes>(entry_of(vector, i / 4 * 4)).word[i % 4];
      } else {
        places[i] = place_in_segment(vector * kVectorElements + i, [&](U32 row) -> U32 {
          return Plan::kTabulatesShifts ? shared::load<1>(shift_of(row)).word[0]
                                        : shift_at(source_row(row));
        });
      }
    }
  }

  // The bytes of a destination row that this block writes. None, if they begin after their end.
  struct Share {
    Index row;
    U32 begin;
    U32 end;
  };

  // Where two tiles meet, the earlier tile's block writes on until the address is a multiple
  // of kBoundaryBytes.
  PERMUTED_INLINE Share share_of(U32 row) const {
    constexpr U32 kStepBytes = Plan::kDestinationUnitBytes * DestinationWindow::kStep;
    const Index start = destination_row(row);
    const U32 address = tensors_.destination_address(start);
    const U32 begin =
        corner_.destination_start == 0 ? 0 : bytes_until_aligned<Plan::kBoundaryBytes>(address);
    const U32 end =
        smaller(kStepBytes + bytes_until_aligned<Plan::kBoundaryBytes>(address + kStepBytes),
                destination_row_bytes(row));
    return {start, begin, end};
  }

  PERMUTED_INLINE void store_realigned_chunks() const {
    for_each_cell<kDestinationRows, Plan::kStoreChunks, kThreads>([&](Cell cell, U32) {
      const U32 row = cell.row;
      const Share share = share_of(row);
      // Pairs of threads start on a sector, so one instruction writes all of it.
      const U32 lag =
          bytes_past_aligned<kSectorBytes>(tensors_.destination_address(share.row + share.begin));
      const U32 ahead = cell.column * kChunkBytes;
      const U32 byte = share.begin + ahead - lag;
      const bool is_stored =
          has_destination_row(row) && ahead >= lag && byte + kChunkBytes <= share.end;
      const U32 shift = bytes_past_aligned<kChunkBytes>(byte);
      const U32 from = buffered(row, is_stored ? byte - shift : 0);
      store_global_if(is_stored, tensors_.destination_at(share.row + byte),
                      realign<kElementBytes>(shared::load<kChunkBytes>(from),
                                             shared::load<kChunkBytes>(from + kChunkBytes), shift));
    });
  }

  // One thread takes the partial chunks at both ends of a row, in the widest aligned pieces: pieces
  // of growing size up to the first whole chunk, and of shrinking size after the last.
  PERMUTED_INLINE void store_row_edges() const {
    const Index start = corner_.destination_start;
    const bool is_inner =
        !Plan::kCrops && start != 0 &&
        start + DestinationWindow::kSize < DestinationWindow::extent(tensors_.geometry);
    if (kElementBytes == kChunkBytes || (Plan::kBoundaryBytes >= kChunkBytes && is_inner)) return;
    for_each_item_rolled<kDestinationRows, kThreads>([&](U32 row) {
      if (!has_destination_row(row)) return;
      Share share = share_of(row);
      if (share.begin >= share.end) return;
      store_pieces<true, 1, 2, 4, 8>(row, share);
      share.begin += (share.end - share.begin) / kChunkBytes * kChunkBytes;
      store_pieces<false, 8, 4, 2, 1>(row, share);
    });
  }

  template <bool kIsHead, U32 kBytes, U32... kLater>
  PERMUTED_INLINE void store_pieces(U32 row, Share& share) const {
    if constexpr (kBytes >= kElementBytes) {
      const Index at = share.row + share.begin;
      if (share.end - share.begin >= kBytes &&
          (!kIsHead || is_odd_multiple(tensors_.destination_address(at), kBytes))) {
        store_global(
            tensors_.destination_at(at), pack<kElementBytes, kBytes / kElementBytes>([&](U32 i) {
              return shared::load<kElementBytes>(buffered(row, share.begin + i * kElementBytes));
            }));
        share.begin += kBytes;
      }
    }
    if constexpr (sizeof...(kLater) > 0) store_pieces<kIsHead, kLater...>(row, share);
  }

  const Tensors<Plan>& tensors_;
  const Corner<Offsets> corner_;
  const U32 source_count_;
  const U32 destination_count_;
};

template <class Plan>
PERMUTED_INLINE void run_tiled(const Tensors<Plan>& tensors) {
  Tiled<Plan>(tensors).run();
}

}  // namespace permuted::device
