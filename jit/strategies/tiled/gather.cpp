#include "jit/strategies/tiled/gather.hpp"

#include <array>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <numeric>
#include <span>

#include "jit/planner/tile_estimate.hpp"

namespace permuted::strategies::tiled {
namespace {

constexpr Int kBankBytes = 4;
constexpr Int kBankRowBytes = 32 * kBankBytes;  // What shared memory serves in one pass.
constexpr Int kPlaceBytes = 4;
constexpr Int kSampledReads = 4;

// The planner calls this often, and 32-bit division is the quicker.
std::uint32_t narrow_offset_at(const Modes& modes, std::uint32_t index) {
  std::uint32_t offset = 0;
  for (const Mode& mode : modes) {
    offset +=
        index % static_cast<std::uint32_t>(mode.extent) * static_cast<std::uint32_t>(mode.stride);
    index /= static_cast<std::uint32_t>(mode.extent);
  }
  return offset;
}

// The step of `axis` in a dense array over `axes`, or zero if it is not one of them.
Int stride_among(const ProblemClass& problem_class, const PerAxis<int>& axes, int axis) {
  Int stride = 1;
  for (const int inner : axes) {
    if (inner == axis) return stride;
    stride *= problem_class.axes[inner].min_extent;
  }
  return 0;
}

// A table of places saves more work than it takes where places are costly to compute: where
// elements are narrow and many rows each have their own shift.
Table table_for(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows,
                const Gather& gather) {
  if (!rows.realigns_source) return Table::kNone;
  const std::size_t row_axes = only_in(choice.destination, choice.source).size() +
                               (choice.shares_window ? 0 : choice.destination.window.axes.size());
  if (row_axes <= 1 && problem_class.is_exact()) return Table::kNone;
  const std::size_t modes = gather.source_row_of_position.size() + gather.byte_of_position.size();
  const bool are_dear = problem_class.destination_element_bytes <= 2 &&
                        rows.vector_bytes == kChunkBytes && (rows.source_rows > 4 || modes > 2);
  const bool repays = (problem_class.size == SizeClass::kLarge || problem_class.is_exact()) &&
                      gather.threads_across >= 3 &&
                      gather.segment_elements * kPlaceBytes * 3 <= rows.tile_bytes;
  return are_dear && repays ? Table::kPlaces : Table::kShifts;
}

Int most_vectors_per_item(const TileRows& rows) { return rows.vector_bytes < kChunkBytes ? 16 : 8; }

// Puts the store buffer after the first `used_bytes`, or in their place. The second takes registers
// for all of a thread's vectors, which a thread that held as many fetches has to spare.
void place_store_buffer(Gather& gather, const Choice& choice, const TileRows& rows,
                        Int used_bytes) {
  const bool reuses = rows.realigns_destination && choice.holds_fetches &&
                      gather.vectors_per_thread <= fetches_per_thread(choice, rows);
  gather.store_offset = reuses ? 0 : used_bytes;
  gather.shared_bytes = std::max(used_bytes, gather.store_offset + rows.store_buffer_bytes());
}

// From a source row's number to its address within a chunk. Where the strides are not known, an odd
// pitch stands in for them.
Modes shift_modes(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows) {
  if (!rows.realigns_source) return {};
  if (problem_class.source_strides.empty()) return {{kChunkBytes, 3 * rows.source_alignment}};
  PerAxis<int> axes = only_in(choice.destination, choice.source);
  if (!choice.shares_window)
    axes.insert(axes.end(), choice.destination.window.axes.begin(),
                choice.destination.window.axes.end());
  Modes modes;
  for (const int axis : axes) {
    modes.push_back({std::min(problem_class.axes[axis].min_extent, rows.source_rows),
                     problem_class.source_strides[axis] & (kChunkBytes - 1)});
  }
  return modes;
}

// What one thread of a warp reads, before padding.
struct ThreadRead {
  std::uint32_t row;
  std::uint32_t shift;
  std::uint32_t position_byte;
  std::uint32_t bundle_byte;
};
using WarpRead = std::array<ThreadRead, kWarpThreads>;

class GatherPlanner {
 public:
  GatherPlanner(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows)
      : problem_class_(problem_class),
        choice_(choice),
        rows_(rows),
        shift_modes_(shift_modes(problem_class, choice, rows)),
        vector_elements_(rows.vector_bytes / problem_class.destination_element_bytes) {}

  Gather plan() {
    for (const Int steps : segment_lengths()) {
      const Gather single = describe_segments(steps);
      if (const std::optional<Gather> gather = bundled(single)) try_arrangements(*gather, steps);
      try_arrangements(single, steps);
    }
    place_buffers(best_);
    return best_;
  }

 private:
  // The segment lengths to try, in steps of the destination's window. Only a shared window can be
  // cut into segments, since only there does a step stay within the same source rows.
  [[nodiscard]] PerAxis<Int> segment_lengths() const {
    const Int size = choice_.destination.window.size;
    PerAxis<Int> lengths;
    if (choice_.shares_window) {
      for (Int bytes = kBankRowBytes * 2; bytes >= kChunkBytes && lengths.size() < 2; bytes /= 2) {
        const Int steps = bytes / power_of_two_in(rows_.destination_unit_bytes, bytes);
        const bool is_new = lengths.empty() || lengths.back() != steps;
        if (size % steps == 0 && is_new && size / steps * rows_.destination_rows >= 4)
          lengths.push_back(steps);
      }
    }
    if (lengths.empty()) lengths.push_back(size);
    return lengths;
  }

  [[nodiscard]] Gather describe_segments(Int steps) const {
    const PerAxis<int> row_axes = only_in(choice_.destination, choice_.source);
    const auto byte_stride = [&](int axis) {
      if (rows_.has_source_gaps && has_axis(choice_.source.whole, axis))
        return problem_class_.source_strides[axis];
      return stride_among(problem_class_, choice_.source.whole, axis) *
             problem_class_.element_bytes * problem_class_.source_step;
    };
    Gather gather;
    gather.segment_elements =
        rows_.destination_unit_bytes / problem_class_.destination_element_bytes * steps;
    for (const int axis : choice_.destination.whole) {
      const Int extent = problem_class_.axes[axis].min_extent;
      append(gather.source_row_of_position, {extent, stride_among(problem_class_, row_axes, axis)});
      append(gather.byte_of_position, {extent, byte_stride(axis)});
    }
    if (choice_.shares_window) {
      append(gather.byte_of_position, {steps, rows_.source_unit_bytes});
    } else {
      append(gather.source_row_of_position, {steps, whole_elements(problem_class_, row_axes)});
    }
    for (const int axis : only_in(choice_.source, choice_.destination)) {
      append(gather.byte_of_bundle, {problem_class_.axes[axis].min_extent, byte_stride(axis)});
    }
    append(gather.byte_of_bundle, {choice_.source.window.size, rows_.source_unit_bytes});
    append(gather.byte_of_bundle,
           {choice_.destination.window.size / steps, steps * rows_.source_unit_bytes});
    return gather;
  }

  // With the largest bundles that shared memory gives in one read, and that leave no thread idle.
  [[nodiscard]] std::optional<Gather> bundled(Gather gather) const {
    Modes& modes = gather.byte_of_bundle;
    const Int element_bytes = problem_class_.element_bytes;
    if (modes.empty() || modes[0].stride != element_bytes || rows_.vector_bytes < kBankBytes ||
        problem_class_.stages.changes_elements())
      return std::nullopt;
    // The first mode may run on into a row's next segment, but a bundle may not.
    Int offsets = rows_.source_alignment | modes[0].extent * element_bytes |
                  rows_.destination_rows * element_bytes;
    for (const Mode& mode : std::span(modes).subspan(1)) offsets |= mode.stride;
    for (const Mode& mode : gather.byte_of_position) offsets |= mode.stride;
    const auto vectors_per_thread = static_cast<std::uint64_t>(
        ceil_div(rows_.tile_bytes, rows_.vector_bytes * choice_.threads));
    const Int count = std::min(power_of_two_in(offsets, kBankBytes) / element_bytes,
                               static_cast<Int>(std::bit_floor(vectors_per_thread)));
    if (count <= 1) return std::nullopt;
    gather.bundle_segments = count;
    modes[0] = {modes[0].extent / count, modes[0].stride * count};
    return gather;
  }

  void try_arrangements(Gather gather, Int steps) {
    const Int vectors = ceil_div(gather.segment_elements, vector_elements_);
    const Int segments = rows_.destination_rows * choice_.destination.window.size / steps;
    spread_threads(gather, vectors, segments / gather.bundle_segments);
    for (Int along = vectors; along >= 1; --along) {
      if (along != vectors &&
          (along * rows_.vector_bytes > 2 * kBankRowBytes || vectors % along != 0))
        continue;
      gather.threads_along = along;
      try_paddings(gather, vectors, steps);
    }
  }

  // An item with more vectors spreads the cost of finding its places over them. Items with fewer
  // vectors keep more threads busy.
  void spread_threads(Gather& gather, Int vectors, Int bundles) const {
    const Int segments = bundles * gather.bundle_segments;
    const Int most = std::min(bundles, most_vectors_per_item(rows_) / gather.bundle_segments);
    double least = std::numeric_limits<double>::max();
    for (Int each = 1; each <= most; ++each) {
      const Int across = ceil_div(bundles, each);
      const Int turns = round_up(vectors * across, kWarpThreads);
      const Int rounds = ceil_div(vectors * across, choice_.threads);
      const Int per_item = ceil_div(bundles, across) * gather.bundle_segments;
      const auto work = static_cast<double>((turns + rounds * choice_.threads) * (per_item + 1));
      if (work >= least) continue;
      least = work;
      gather.threads_across = across;
      gather.vectors_per_thread = rounds * per_item;
      gather.vectors_per_item = static_cast<double>(segments) / static_cast<double>(across);
      gather.busy_share = static_cast<double>(vectors * segments) /
                          static_cast<double>(rounds * choice_.threads * per_item);
    }
  }

  [[nodiscard]] WarpRead warp_read(const Gather& gather, Int vectors, Int warp, Int element) const {
    const Int along = gather.threads_along;
    const Int across = gather.threads_across;
    // It differs from tile to tile, so each sampled warp gets another.
    const Int first_shift = rows_.realigns_source ? 7 * warp * rows_.source_alignment : 0;
    WarpRead reads{};
    for (Int lane = 0; lane < kWarpThreads; ++lane) {
      const Int item = (warp * kWarpThreads + lane) % (vectors * across);
      const Int vector = item % along + item / (along * across) * along;
      const auto position = static_cast<std::uint32_t>(vector * vector_elements_ + element);
      const std::uint32_t row = narrow_offset_at(gather.source_row_of_position, position);
      reads.at(lane) = {row,
                        static_cast<std::uint32_t>(
                            (first_shift + narrow_offset_at(shift_modes_, row)) % kChunkBytes),
                        narrow_offset_at(gather.byte_of_position, position),
                        narrow_offset_at(gather.byte_of_bundle,
                                         static_cast<std::uint32_t>(item / along % across))};
    }
    return reads;
  }

  // A warp's read takes as many passes as the busiest bank has different words.
  [[nodiscard]] double conflict_ways(const WarpRead& reads, const Padding& padding) const {
    const auto word_bytes =
        static_cast<std::uint32_t>(std::max<Int>(problem_class_.element_bytes, kBankBytes));
    const std::uint32_t banks = kBankRowBytes / word_bytes;
    const auto period = static_cast<std::uint32_t>(padding.bytes_per_pad);
    std::array<std::uint32_t, kWarpThreads> words{};
    std::array<int, kWarpThreads> load{};
    // Wide reads are served a part of the warp at a time. Only the first part is simulated.
    for (std::uint32_t lane = 0; lane < banks; ++lane) {
      const auto [row, shift, position_byte, bundle_byte] = reads[lane];
      std::uint32_t pads = row / static_cast<std::uint32_t>(padding.rows_per_pad);
      if (period != 0) pads += position_byte / period + bundle_byte / period;
      const auto address =
          row * padding.pitch + pads * kChunkBytes + shift + position_byte + bundle_byte;
      const std::uint32_t word = words[lane] = static_cast<std::uint32_t>(address) / word_bytes;
      if (std::find(words.begin(), words.begin() + lane, word) == words.begin() + lane)
        ++load[word & (banks - 1)];
    }
    return *std::ranges::max_element(load);
  }

  [[nodiscard]] boost::container::small_vector<Padding, 32> paddings(Int steps) const {
    boost::container::small_vector<Padding, 32> found;
    PerAxis<Int> periods{0};
    // Padding within a row must fall between segments, and cannot follow a run-time shift.
    if (choice_.shares_window && !rows_.realigns_source) {
      for (const Int units : {vector_elements_, steps}) {
        const Int bytes = units * rows_.source_unit_bytes;
        if (steps % units == 0 && bytes % kChunkBytes == 0 && bytes >= 4 * kChunkBytes)
          periods.push_back(bytes);
      }
    }
    for (const Int period : periods) {
      const Int bytes = rows_.fetch_chunks * kChunkBytes;
      const Int pitch = bytes + (period == 0 ? 0 : bytes / period * kChunkBytes);
      found.push_back({pitch, rows_.source_rows, period});
      for (Int rows = 16; rows >= 1; rows /= 2) {
        if (rows < rows_.source_rows) found.push_back({pitch, rows, period});
      }
      if (rows_.source_rows > 1 && pitch >= 2 * kBankRowBytes)
        found.push_back({pitch + kChunkBytes, 1, period});
    }
    return found;
  }

  // The passes that the gathered vectors of a warp take on their way out, beyond the usual.
  [[nodiscard]] double extra_store_passes(const Gather& gather, Int vectors) const {
    const Int along = gather.threads_along;
    const Int bytes = along * rows_.vector_bytes;
    if (rows_.realigns_destination) {
      // Threads across lie a bundle of rows apart in the store buffer, whose pitch is odd.
      const Int apart = gather.bundle_segments;
      if (along == apart || bytes % kBankRowBytes == 0) return 0;
      return along < apart ? 4 * real(ceil_div(apart, along) - 1) : 2;
    }
    if (along == vectors || bytes % kBankRowBytes == 0 || along % kWarpThreads == 0) return 0;
    // Short stretches make more requests of L2, and some split sectors.
    return (bytes % kSectorBytes != 0 ? 200.0 : 48.0) / static_cast<double>(along);
  }

  void try_paddings(Gather& gather, Int vectors, Int steps) {
    const auto elements = static_cast<double>(vector_elements_);
    const double work = std::max(elements, real(rows_.vector_bytes) / kBankBytes);
    const double least_passes = work / real(gather.bundle_segments);
    const double fixed = extra_store_passes(gather, vectors) +
                         work * (1 / gather.busy_share + 1 / gather.vectors_per_item);
    if (fixed + least_passes >= best_score_) return;
    boost::container::static_vector<WarpRead, kSampledReads> reads;
    for (const Padding& padding : paddings(steps)) {
      const double growth =
          static_cast<double>(buffer_bytes(padding)) / static_cast<double>(rows_.fetched_bytes());
      const auto score_of = [&](double ways) {
        return fixed + least_passes * ways + 16 * (growth - 1);
      };
      // Each read can only add to it, so most paddings fail after one.
      double ways = 1;
      for (Int i = 0; i < kSampledReads && score_of(ways) < best_score_; ++i) {
        if (i == std::ssize(reads))
          reads.push_back(warp_read(gather, vectors, i, i * 5 % vector_elements_));
        ways += (conflict_ways(reads[i], padding) - 1) / kSampledReads;
      }
      if (score_of(ways) >= best_score_) continue;
      best_score_ = score_of(ways);
      best_ = gather;
      best_.padding = padding;
      best_.conflict_ways = ways;
      if (ways == 1) return;
    }
  }

  [[nodiscard]] Int buffer_bytes(const Padding& padding) const {
    return rows_.source_rows * padding.pitch +
           (rows_.source_rows - 1) / padding.rows_per_pad * kChunkBytes;
  }

  void place_buffers(Gather& gather) const {
    gather.table = table_for(problem_class_, choice_, rows_, gather);
    const Int shift_bytes =
        gather.table == Table::kShifts ? round_up(rows_.source_rows, kChunkBytes) : 0;
    const Int place_bytes = round_up(gather.segment_elements, vector_elements_) * kPlaceBytes;
    gather.table_offset = buffer_bytes(gather.padding);
    place_store_buffer(
        gather, choice_, rows_,
        gather.table_offset + (gather.table == Table::kPlaces ? place_bytes : shift_bytes));
  }

  const ProblemClass& problem_class_;
  const Choice& choice_;
  const TileRows& rows_;
  Modes shift_modes_;
  Int vector_elements_;
  Gather best_;
  double best_score_ = std::numeric_limits<double>::max();
};

}  // namespace

Int fetches_per_thread(const Choice& choice, const TileRows& rows) {
  return ceil_div(rows.fetched_bytes() / kChunkBytes, choice.threads);
}

Gather guess_gather(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows) {
  Gather gather{
      .threads_along = kBankRowBytes / rows.vector_bytes,
      .vectors_per_thread = ceil_div(rows.tile_bytes / rows.vector_bytes, choice.threads)};
  place_store_buffer(gather, choice, rows, rows.fetched_bytes());
  gather.source_row_of_position.resize(choice.destination.whole.size() + 1);
  const Int size = choice.destination.window.size;
  const Int shortest = units_in_whole_chunks(rows.destination_unit_bytes);
  const Int steps = choice.shares_window && size % shortest == 0 ? shortest : size;
  const double segments = real(rows.destination_rows * (size / steps));
  gather.vectors_per_item =
      std::clamp(real(rows.tile_bytes / rows.vector_bytes) / real(choice.threads), 1.0, segments);
  gather.segment_elements =
      rows.destination_unit_bytes * steps / problem_class.destination_element_bytes;
  gather.threads_across = std::llround(segments / gather.vectors_per_item);
  gather.table = table_for(problem_class, choice, rows, gather);
  return gather;
}

Gather plan_gather(const ProblemClass& problem_class, const Choice& choice, const TileRows& rows) {
  return GatherPlanner(problem_class, choice, rows).plan();
}

}  // namespace permuted::strategies::tiled
