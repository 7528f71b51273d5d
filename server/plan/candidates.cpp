#include "server/plan/candidates.hpp"

#include <fmt/format.h>

#include <bit>
#include <numeric>

#include "server/plan/tile_rows.hpp"
#include "server/plan/tma_tiles.hpp"

namespace permuted {
namespace {

constexpr Int kMaxTileBytes = 36 * kKiB;
// Smaller tiles are listed only where they cannot grow.
constexpr Int kMinTileBytes = 3 * kKiB;
// Each further axis of a window costs a division for every chunk.
constexpr std::size_t kMaxWindowAxes = 4;
constexpr double kFullEnough = 0.96;

using Sizes = boost::container::small_vector<Int, 32>;

// The threads that give each about `per_thread` of the chunks.
Int threads_for(Int chunks, Int per_thread) {
  return std::clamp<Int>(round_up(ceil_div(chunks, per_thread), 64), 64, 1024);
}

Int widest_bytes(const ProblemClass& facts) {
  return std::max(facts.element_bytes * facts.source_step, facts.destination_element_bytes);
}

// A window that is still taking axes from one side's chain.
struct Growth {
  Window& window;
  const PerAxis<int>& chain;
  std::size_t next;
};

// Gives each window further axes until little of it is idle. Where both want one axis, the emptier
// window gets it.
void flatten(const ProblemClass& facts, const PerAxis<int>& whole, Growth a, Growth b) {
  const auto fill_if_growing = [&](const Growth& growth, const Growth& other) {
    if (!growth.window.exists() || growth.next >= growth.chain.size()) return 1.0;
    const int axis = growth.chain[growth.next];
    const bool is_taken = has_axis(whole, axis) || has_axis(other.window.axes, axis);
    if (is_taken || growth.window.axes.size() == kMaxWindowAxes) return 1.0;
    return window_fill(facts, growth.window);
  };
  while (true) {
    const double fill_a = fill_if_growing(a, b);
    const double fill_b = fill_if_growing(b, a);
    if (std::min(fill_a, fill_b) >= kFullEnough) return;
    Growth& growth = fill_a < fill_b ? a : b;
    growth.window.axes.push_back(growth.chain[growth.next++]);
  }
}

class TiledLister {
 public:
  TiledLister(const ProblemClass& facts, const ChoiceSink& sink)
      : facts_(facts),
        sink_(sink),
        destination_chain_(first_axes(facts.destination_chain)),
        max_bytes_(
            std::max(kMaxTileBytes, std::min(group_elements(facts) * widest_bytes(facts), kMiB))) {}

  // Every pair of prefixes of the two chains may be the whole axes of a tile.
  void list() {
    for (std::size_t source = 0; source <= facts_.source_chain.size(); ++source) {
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
  // Returns false if a tile cannot hold them.
  bool take_whole_axes(std::size_t source, std::size_t destination) {
    base_.source.whole.assign(facts_.source_chain.begin(),
                              facts_.source_chain.begin() + static_cast<Int>(source));
    base_.destination.whole = first_axes(destination);
    whole_ = base_.destination.whole;
    for (const int axis : base_.source.whole) {
      if (!has_axis(whole_, axis)) whole_.push_back(axis);
    }
    if (!std::ranges::all_of(whole_, [&](int axis) { return facts_.axes[axis].is_exact(); }))
      return false;
    whole_bytes_ = whole_elements(facts_, whole_) * widest_bytes(facts_);
    return whole_bytes_ <= max_bytes_;
  }

  static int next_axis(const PerAxis<int>& chain, const TileSide& side) {
    return side.whole.size() < chain.size() ? chain[side.whole.size()] : -1;
  }

  [[nodiscard]] bool fits_whole(int axis) const {
    return axis >= 0 && facts_.axes[axis].is_exact() &&
           whole_bytes_ * facts_.axes[axis].min_extent <= max_bytes_;
  }

  void list_windows() {
    const int across = next_axis(facts_.source_chain, base_.source);
    const int along = next_axis(destination_chain_, base_.destination);
    const auto is_whole = [this](int axis) { return has_axis(whole_, axis); };
    if (!std::ranges::all_of(first_axes(facts_.stages.group_axes), is_whole)) return;
    // A longer pair of prefixes describes the same tile better.
    if (has_axis(whole_, across) || has_axis(whole_, along)) return;
    const Sizes source_sizes =
        window_sizes(facts_.source_chain, base_.source, facts_.element_bytes);
    const Sizes destination_sizes =
        window_sizes(destination_chain_, base_.destination, facts_.destination_element_bytes);
    // The more axes a block must decode, the more it should move.
    const Int least_bytes = kMinTileBytes * std::clamp<Int>(std::ssize(facts_.axes) / 6, 1, 4);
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
      reach = std::min(saturating_product(reach, facts_.axes[chain[i]].max_extent), max_bytes_);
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
    const Int unit_bytes = whole_elements(facts_, side.whole) * element_bytes;
    // Rows of whole chunks may stay aligned. For long units that would make them far too long.
    const Int aligned = unit_bytes >= kSectorBytes ? 1 : units_in_whole_chunks(unit_bytes);
    const bool has_halves = facts_.size == SizeClass::kLarge &&
                            (reach > 64 || !std::has_single_bit(static_cast<std::uint64_t>(reach)));
    for (Int size = 2; size <= most; size *= 2) {
      if (size >= aligned) sizes.push_back(size);
      if (has_halves && size >= 2 * aligned && size * 3 / 2 <= most) sizes.push_back(size * 3 / 2);
    }
    if (const AxisClass& known = facts_.axes[axis]; known.is_exact()) {
      for (const Int parts : {2, 3}) {
        const Int size = round_up(ceil_div(known.min_extent, parts), aligned);
        if (size <= most) sizes.push_back(size);
      }
    }
    std::ranges::sort(sizes);
    sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
    return sizes;
  }

  // Offers the tile as it is, and overlapping its neighbour if that saves split sectors.
  void offer(const Choice& tile) {
    const TileRows rows = finish(tile);
    if (!tile.destination.window.exists() || rows.destination_alignment >= kSectorBytes ||
        facts_.stages.in_place)
      return;
    Choice overlapping = tile;
    overlapping.boundary_bytes = kSectorBytes;
    Window& window = overlapping.destination.window;
    window.step -= ceil_div(kSectorBytes, rows.destination_unit_bytes);
    if (tile.shares_window)
      window.step -= window.step % units_in_whole_chunks(rows.source_unit_bytes);
    if (window.step * 3 >= window.size * 2) finish(overlapping);
  }

  TileRows finish(Choice choice) {
    if (!choice.shares_window) {
      flatten(facts_, whole_,
              {choice.source.window, facts_.source_chain, choice.source.whole.size() + 1},
              {choice.destination.window, destination_chain_, choice.destination.whole.size() + 1});
    }
    const TileRows rows = rows_of(facts_, choice);
    // Rows much shorter than a chunk would fill shared memory with padding.
    if (rows.fetched_bytes() + rows.staged_bytes() > 5 * max_bytes_ / 2) return rows;
    choice.threads =
        threads_for(rows.tile_bytes / kChunkBytes, facts_.destination_element_bytes <= 2 ? 4 : 2);
    sink_(choice);
    return rows;
  }

  const ProblemClass& facts_;
  const ChoiceSink& sink_;
  PerAxis<int> destination_chain_;
  Int max_bytes_;
  Choice base_{.strategy = Strategy::kTiled, .prefetches = facts_.size == SizeClass::kLarge};
  PerAxis<int> whole_;
  Int whole_bytes_ = 0;
};

// The axes that may number a direct tile's rows: none, the source's next, or the first that the
// destination's chain does not reach.
PerAxis<int> direct_row_axes(const ProblemClass& facts) {
  PerAxis<int> axes{-1};
  if (facts.source_chain.size() > 1) axes.push_back(facts.source_chain[1]);
  const int beyond = std::min<int>(facts.destination_chain, kMaxWindowAxes);
  if (beyond < std::ssize(facts.axes) && !has_axis(axes, beyond)) axes.push_back(beyond);
  return axes;
}

void list_direct_tiles(const ProblemClass& facts, Choice choice, int row_axis,
                       const ChoiceSink& sink) {
  const PerAxis<int> columns = first_axes(
      row_axis < 0 ? facts.destination_chain : std::min(facts.destination_chain, row_axis));
  const PerAxis<int> rest = first_axes(facts.axes.size());
  const bool follows_source = facts.source_chain.size() > 1 && row_axis == facts.source_chain[1];
  for (const Int chunks : {128, 256, 512}) {
    choice.threads = threads_for(chunks, chunks == 128 ? 1 : 2);
    for (Int rows = row_axis < 0 ? 1 : 2; rows <= (row_axis < 0 ? 1 : chunks / 2); rows *= 2) {
      const Int width = chunks / rows * kChunkBytes / facts.element_bytes;
      choice.destination.window = {{0}, width, width};
      choice.source.window = row_axis < 0 ? Window{} : Window{{row_axis}, rows, rows};
      flatten(facts, {},
              {choice.source.window, follows_source ? facts.source_chain : rest,
               follows_source ? 2 : static_cast<std::size_t>(row_axis + 1)},
              {choice.destination.window, columns, 1});
      sink(choice);
    }
  }
}

void list_generic(const ProblemClass& facts, const ChoiceSink& sink) {
  const Int vector = elements_per_store(facts);
  if (facts.stages.in_place) {
    const Int unit = std::lcm(group_elements(facts), vector);
    const Int size = round_up(2 * kMinTileBytes / facts.destination_element_bytes, unit);
    return sink({.strategy = Strategy::kGeneric,
                 .threads = threads_for(size / vector, 2),
                 .destination = {.window = {first_axes(facts.axes.size()), size, size}}});
  }
  for (const Int stores_per_thread : {1, 2, 4}) {
    // A small tensor needs every SM at once, but blocks of fewer elements start too slowly.
    const Int for_small = ceil_div(4, facts.destination_element_bytes);
    if (facts.size == SizeClass::kSmall && stores_per_thread != for_small) continue;
    Choice choice{.strategy = Strategy::kGeneric, .threads = 128};
    const Int size = choice.threads * stores_per_thread * vector;
    choice.destination.window = {first_axes(facts.axes.size()), size, size};
    sink(choice);
  }
}

// Whether the aligned chunks of a side are whole in memory too.
bool keeps_chunks(const Remap& remap, Int alignment) {
  return remap.empty() || remap.granule(alignment) >= kChunkBytes;
}

}  // namespace

Int group_elements(const ProblemClass& facts) {
  return whole_elements(facts, first_axes(facts.stages.group_axes));
}

std::optional<std::string> why_not(Strategy strategy, const ProblemClass& facts,
                                   const Architecture& architecture) {
  if (strategy == Strategy::kGeneric) return std::nullopt;
  if (facts.size == SizeClass::kSmall)
    return "the tensor is too small for a special kernel to gain anything";
  if (facts.destination_chain == 0) return "no axis of the destination is contiguous";
  if (facts.source_chain.empty()) return "no axis of the source is contiguous, or nearly so";
  if (strategy == Strategy::kTma) return why_not_tma(facts, architecture);
  if (!keeps_chunks(facts.source_remap, facts.source_alignment) ||
      !keeps_chunks(facts.destination_remap, facts.destination_alignment)) {
    return "a layout splits aligned chunks of 16 bytes";
  }
  if (strategy == Strategy::kTiled) return std::nullopt;
  if (facts.stages.changes_elements() || facts.stages.in_place)
    return "it neither converts nor pads, nor works in place";
  if (!facts.source_remap.empty())
    return "it reads pairs of chunks, which the source's layout parts";
  if (facts.source_chain[0] != 0 || facts.source_step != 1) {
    return "the innermost axis is not contiguous on both sides";
  }
  if (facts.element_bytes == kChunkBytes)
    return "everything is aligned, so there is nothing to realign";
  if (facts.axes[0].min_extent * facts.element_bytes < kChunkBytes && facts.axes.size() > 1) {
    return fmt::format("the innermost axis may be shorter than {} bytes", kChunkBytes);
  }
  return std::nullopt;
}

void list_choices(Strategy strategy, const ProblemClass& facts, const ChoiceSink& sink) {
  switch (strategy) {
    case Strategy::kTiled:
      return TiledLister(facts, sink).list();
    case Strategy::kDirect:
      for (const int row_axis : direct_row_axes(facts))
        list_direct_tiles(facts, {.strategy = strategy, .boundary_bytes = kSectorBytes}, row_axis,
                          sink);
      return;
    case Strategy::kGeneric:
      return list_generic(facts, sink);
    case Strategy::kTma:
      return list_tma_tiles(facts, sink);
  }
}

bool is_listed(const ProblemClass& facts, const Architecture& architecture, const Choice& choice) {
  const bool can_group = choice.source.window.exists() && choice.destination.window.exists();
  if (why_not(choice.strategy, facts, architecture) ||
      (choice.group != 1 && (choice.group != kTunedGroup || !can_group)) ||
      (choice.prefetches && !can_prefetch(choice.strategy)))
    return false;
  bool found = false;
  list_choices(choice.strategy, facts, [&](const Choice& listed) {
    found |= listed.source == choice.source && listed.destination == choice.destination &&
             listed.shares_window == choice.shares_window && listed.box == choice.box &&
             listed.tiles_per_block == choice.tiles_per_block &&
             listed.boundary_bytes == choice.boundary_bytes &&
             std::ranges::count(thread_counts(facts, listed), choice.threads) > 0;
  });
  return found;
}

PerAxis<Int> thread_counts(const ProblemClass& facts, const Choice& choice) {
  if (choice.strategy != Strategy::kTiled) return {choice.threads};
  const Int chunks = rows_of(facts, choice).tile_bytes / kChunkBytes;
  PerAxis<Int> counts;
  for (const Int per_thread : {2, 3, 4}) {
    const Int threads = threads_for(chunks, per_thread);
    if (counts.empty() || counts.back() != threads) counts.push_back(threads);
  }
  return counts;
}

Int elements_per_store(const ProblemClass& facts) {
  if (facts.destination_chain == 0 || facts.stages.crops ||
      !keeps_chunks(facts.destination_remap, facts.destination_alignment))
    return 1;
  Int bits = facts.destination_alignment |
             (facts.axes[0].extent_multiple * facts.destination_element_bytes);
  for (std::size_t i = 1; i < facts.axes.size(); ++i)
    bits |= facts.axes[i].destination_stride_multiple;
  return power_of_two_in(bits, kChunkBytes) == kChunkBytes
             ? kChunkBytes / facts.destination_element_bytes
             : 1;
}

}  // namespace permuted
