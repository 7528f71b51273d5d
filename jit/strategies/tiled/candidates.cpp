#include "jit/strategies/tiled/candidates.hpp"

#include <algorithm>
#include <bit>

#include "jit/planner/windowed.hpp"
#include "jit/strategies/tiled/source_rows.hpp"

namespace permuted::strategies::tiled {
namespace {

constexpr Int kMaxTileBytes = 36 * kKiB;
// A few blocks have their SMs to themselves, and must keep a slow link busy.
constexpr Int kMaxLoneTileBytes = 96 * kKiB;
// Smaller tiles are listed only where they cannot grow.
constexpr Int kMinTileBytes = 3 * kKiB;
// An exact tensor that fits the L2 cache may be too small to give each SM such tiles.
constexpr Int kMinExactTileBytes = kKiB;

using Sizes = boost::container::small_vector<Int, 32>;

Int widest_bytes(const ProblemClass& problem_class) {
  return std::max(problem_class.element_bytes * problem_class.source_step,
                  problem_class.destination_element_bytes);
}

class TiledLister {
 public:
  TiledLister(const Strategy& strategy, const ProblemClass& problem_class, const ChoiceSink& sink)
      : problem_class_(problem_class),
        sink_(sink),
        source_chain_(row_chain(problem_class)),
        destination_chain_(first_axes(problem_class.destination_chain)),
        max_bytes_(
            std::max(problem_class.stages.has_few_blocks ? kMaxLoneTileBytes : kMaxTileBytes,
                     std::min(group_elements(problem_class) * widest_bytes(problem_class), kMiB))),
        base_{.strategy = &strategy, .prefetches = problem_class.size == SizeClass::kLarge} {}

  // Every pair of prefixes of the two chains may be the whole axes of a tile.
  void list() {
    for (std::size_t source = 0; source <= source_chain_.size(); ++source) {
      for (std::size_t destination = 0; destination <= destination_chain_.size(); ++destination) {
        if (!take_whole_axes(source, destination)) {
          if (destination == 0) return;
          break;
        }
        list_windows();
      }
    }
  }

 private:
  // Takes this many axes of each chain as the whole axes. Returns false if no tile can hold them.
  bool take_whole_axes(std::size_t source, std::size_t destination) {
    base_.source.whole.assign(source_chain_.begin(),
                              source_chain_.begin() + static_cast<Int>(source));
    window_chain_ = until_next_gap(problem_class_, source_chain_, source);
    base_.destination.whole = first_axes(destination);
    whole_ = base_.destination.whole;
    for (const int axis : base_.source.whole) {
      if (!has_axis(whole_, axis)) whole_.push_back(axis);
    }
    if (!std::ranges::all_of(whole_,
                             [&](int axis) { return problem_class_.axes[axis].is_exact(); }))
      return false;
    whole_bytes_ = whole_elements(problem_class_, whole_) * widest_bytes(problem_class_);
    return whole_bytes_ <= max_bytes_;
  }

  static int next_axis(const PerAxis<int>& chain, const TileSide& side) {
    return side.whole.size() < chain.size() ? chain[side.whole.size()] : -1;
  }

  [[nodiscard]] bool fits_whole(int axis) const {
    return axis >= 0 && problem_class_.axes[axis].is_exact() &&
           whole_bytes_ * problem_class_.axes[axis].min_extent <= max_bytes_;
  }

  void list_windows() {
    const int across = next_axis(source_chain_, base_.source);
    const int along = next_axis(destination_chain_, base_.destination);
    const auto is_whole = [this](int axis) { return has_axis(whole_, axis); };
    if (!std::ranges::all_of(first_axes(problem_class_.stages.group_axes), is_whole)) return;
    // A longer pair of prefixes describes the same tile better.
    if (has_axis(whole_, across) || has_axis(whole_, along)) return;
    const Sizes source_sizes =
        window_sizes(window_chain_, base_.source, problem_class_.element_bytes);
    const Sizes destination_sizes = window_sizes(destination_chain_, base_.destination,
                                                 problem_class_.destination_element_bytes);
    // The more axes a block must decode, the more it should move.
    const Int least_bytes =
        problem_class_.size == SizeClass::kMedium && problem_class_.is_exact()
            ? kMinExactTileBytes
            : kMinTileBytes * std::clamp<Int>(std::ssize(problem_class_.axes) / 6, 1, 4);
    const bool can_take_more = fits_whole(across) || fits_whole(along);
    for (const Int height : destination_sizes) {
      for (const Int width : source_sizes) {
        const Int bytes = whole_bytes_ * width * height;
        const bool is_twice = across == along && width > 1 && height > 1;
        if (bytes > max_bytes_ || is_twice) continue;
        const bool can_grow =
            across == along ? std::max(width, height) < source_sizes.back()
                            : width < source_sizes.back() || height < destination_sizes.back();
        if (bytes < least_bytes && (can_grow || can_take_more)) continue;
        Choice choice = base_;
        if (width > 1) choice.source.window = {{across}, width, width};
        if (height > 1) choice.destination.window = {{along}, height, height};
        offer(choice);
        choice.shares_window = across == along && height > 1;
        if (choice.shares_window) offer(choice);
      }
    }
  }

  // The most values that a window could have if it started at chain[first].
  [[nodiscard]] Int longest_window(const PerAxis<int>& chain, std::size_t first) const {
    Int reach = 1;
    for (std::size_t i = first;
         i < std::min(chain.size(), first + kMaxWindowAxes) && !has_axis(whole_, chain[i]); ++i) {
      reach =
          std::min(saturating_product(reach, problem_class_.axes[chain[i]].max_extent), max_bytes_);
    }
    return reach;
  }

  // Ascending, from 1, which means no window.
  [[nodiscard]] Sizes window_sizes(const PerAxis<int>& chain, const TileSide& side,
                                   Int element_bytes) const {
    Sizes sizes{1};
    const int axis = next_axis(chain, side);
    if (axis < 0) return sizes;
    const Int reach = longest_window(chain, side.whole.size());
    const Int most = std::min(max_bytes_ / whole_bytes_, 2 * reach - 1);
    const Int unit_bytes = whole_elements(problem_class_, side.whole) * element_bytes;
    // A row that is a whole number of chunks can stay aligned. That is required only for short
    // units, since it would make rows of long units far too long.
    const Int aligned = unit_bytes >= kSectorBytes ? 1 : units_in_whole_chunks(unit_bytes);
    const bool has_halves =
        (problem_class_.size == SizeClass::kLarge || problem_class_.is_exact()) &&
        (reach > 64 || !std::has_single_bit(static_cast<std::uint64_t>(reach)));
    for (Int size = 2; size <= most; size *= 2) {
      if (size >= aligned) sizes.push_back(size);
      if (has_halves && size >= 2 * aligned && size * 3 / 2 <= most) sizes.push_back(size * 3 / 2);
    }
    if (const AxisClass& known = problem_class_.axes[axis]; known.is_exact()) {
      for (const Int parts : {2, 3}) {
        const Int size = round_up(ceil_div(known.min_extent, parts), aligned);
        if (size <= most) sizes.push_back(size);
      }
    }
    std::ranges::sort(sizes);
    sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
    return sizes;
  }

  // Offers the tile as it is. For misaligned rows it also offers narrower stores. If two blocks
  // would write parts of one sector, it also offers to overlap the neighbouring tile to avoid that.
  void offer(const Choice& tile) {
    const TileRows rows = finish(tile);
    if (can_store_narrowly(rows)) {
      Choice narrow = tile;
      narrow.store_bytes = rows.destination_alignment;
      finish(narrow);
    }
    if (!tile.destination.window.exists() || rows.destination_alignment >= kSectorBytes ||
        problem_class_.stages.in_place)
      return;
    Choice overlapping = tile;
    overlapping.boundary_bytes = kSectorBytes;
    Window& window = overlapping.destination.window;
    window.step -= ceil_div(kSectorBytes, rows.destination_unit_bytes);
    if (tile.shares_window && !rows.realigns_source)
      window.step -= window.step % units_in_whole_chunks(rows.source_unit_bytes);
    if (window.step * 3 >= window.size * 2) finish(overlapping);
  }

  // Each store finds its own row, which is cheap only with constant strides.
  [[nodiscard]] bool can_store_narrowly(const TileRows& rows) const {
    return problem_class_.is_exact() && !problem_class_.stages.crops &&
           rows.destination_alignment < kChunkBytes &&
           rows.destination_alignment >= problem_class_.destination_element_bytes;
  }

  // The quick estimate sees only this block size, so a poor guess would hide a good tile.
  [[nodiscard]] Int likely_chunks_per_thread(const TileRows& rows) const {
    const bool is_short = rows.tile_bytes < kMinTileBytes * 2 && problem_class_.is_exact();
    const Int bytes = problem_class_.destination_element_bytes;
    const Int usual = bytes <= 2 && !is_short ? 4 : 2;
    // A cast that widens needs more, to have as many reads in flight.
    const Int widening = std::max<Int>(bytes / problem_class_.element_bytes, 1);
    return std::min<Int>(usual * widening, problem_class_.size == SizeClass::kLarge ? 8 : 4);
  }

  TileRows finish(Choice choice) {
    if (!choice.shares_window) {
      grow_windows(
          problem_class_, whole_,
          {choice.source.window, window_chain_, choice.source.whole.size() + 1},
          {choice.destination.window, destination_chain_, choice.destination.whole.size() + 1});
    }
    const TileRows rows = tile_rows(problem_class_, choice);
    // Rows much shorter than a chunk would fill shared memory with padding.
    if (rows.fetched_bytes() + rows.store_buffer_bytes() > 5 * max_bytes_ / 2) return rows;
    choice.threads = threads_for(rows.tile_bytes / kChunkBytes, likely_chunks_per_thread(rows));
    sink_(choice);
    return rows;
  }

  const ProblemClass& problem_class_;
  const ChoiceSink& sink_;
  PerAxis<int> source_chain_;
  PerAxis<int> destination_chain_;
  PerAxis<int> window_chain_;  // As much of source_chain_ as the source's window may reach.
  Int max_bytes_;
  Choice base_;
  PerAxis<int> whole_;
  Int whole_bytes_ = 0;
};

}  // namespace

void list_tiles(const Strategy& strategy, const ProblemClass& problem_class,
                const ChoiceSink& sink) {
  TiledLister(strategy, problem_class, sink).list();
}

}  // namespace permuted::strategies::tiled
