#include "core/cpu/host_copy.hpp"

#include <optional>
#include <unordered_set>

#include "core/cpu/host_mover.hpp"
#include "core/cpu/host_nibbles.hpp"
#include "core/cpu/vectors/vectors.hpp"
#include "core/cpu/workers.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

// Enough work to be worth a thread.
constexpr Int kTaskBytes = kMiB;

// The hardware's prefetcher cannot know where the next page starts.
void prefetch_page(const std::byte* page, const Span& span) {
  for (Int byte = 0; byte < std::min(span.end, 2 * kKiB); byte += vectors::kCacheLineBytes)
    __builtin_prefetch(page + byte, 0, 2);
}

void copy_nibbles(const Canonical& problem, const Addresses& addresses,
                  const ProgressSink& progress, int threads) {
  for (Int tensor = 0; tensor < problem.tensors; ++tensor) {
    const HostBases bases = bases_of(problem.stages, problem.values, addresses, tensor).value();
    const auto move_part = [&](Int begin, Int end) {
      move_nibbles(problem, bases, begin, end);
      if (progress) progress(end - begin);
    };
    in_parts(problem.elements() / 2, kTaskBytes, move_part, threads);
  }
}

// Within one pool, the pages that are both read and written. They are copied aside first, and go to
// their places last.
class PagesAside {
 public:
  PagesAside(const Canonical& problem, const Addresses& addresses, int threads)
      : problem_(problem), threads_(threads), is_aside_(problem.pages()) {
    std::unordered_set<const std::byte*> written;
    for_each_move(addresses,
                  [&](Int, const HostBases& bases) { written.insert(bases[kDestination]); });
    for_each_move(addresses, [&](Int turn, const HostBases& bases) {
      is_aside_[turn] = written.contains(bases[kSource]);
      if (is_aside_[turn]) moves_.push_back(bases);
    });
    saved_.resize(moves_.size() * page_bytes());
    copy_each(kSource);
  }

  [[nodiscard]] bool holds(Int turn) const { return is_aside_[turn]; }
  void put_in_place() { copy_each(kDestination); }

 private:
  template <class Visit>
  void for_each_move(const Addresses& addresses, const Visit& visit) const {
    for (Int turn = 0; turn < problem_.pages(); ++turn) {
      const std::optional<HostBases> bases =
          bases_of(problem_.stages, problem_.values, addresses, turn);
      if (bases && (*bases)[kSource] != (*bases)[kDestination]) visit(turn, *bases);
    }
  }

  [[nodiscard]] Int page_bytes() const {
    return problem_.elements() * problem_.source().element_bytes;
  }

  // Between one side of each move and the dense copy of its page.
  void copy_each(OperandId side) {
    const Int bytes = problem_.source().element_bytes;
    Box box = problem_.axes;
    for (Int stride = bytes; Axis & axis : box)
      axis.strides[side == kSource ? kDestination : kSource] =
          std::exchange(stride, stride * axis.extent);
    const auto copy_some = [&](Int begin, Int end) {
      for (Int i = begin; i < end; ++i) {
        std::byte* page = moves_[i][side] + problem_.origins[side];
        std::byte* saved = saved_.data() + i * page_bytes();
        side == kSource ? copy_box(saved, page, box, bytes) : copy_box(page, saved, box, bytes);
      }
    };
    in_parts(std::ssize(moves_), ceil_div(kTaskBytes, page_bytes()), copy_some, threads_);
  }

  const Canonical& problem_;
  int threads_;
  std::vector<bool> is_aside_;  // For each turn.
  std::vector<HostBases> moves_;
  std::vector<std::byte> saved_;
};

}  // namespace

void host_copy(Problem problem, const Addresses& addresses, const ProgressSink& progress,
               int threads) {
  if (problem.elements() == 0) return;
  check_addresses(problem, addresses);
  // The host needs no alignment, so elements may be as wide as the strides allow.
  problem.source().alignment = problem.destination().alignment = kFullAlignment;
  const Canonical canonical = canonicalize(problem);
  if (canonical.stages.has_nibbles && canonical.axes[0].extent % 2 != 0)
    return copy_nibbles(canonical, addresses, progress, threads);
  const HostTiles tiling(canonical);
  const Int tiles = tiling.count();
  std::optional<PagesAside> aside;
  if (shares_pool(problem, addresses)) aside.emplace(canonical, addresses, threads);
  const auto move_tiles = [&](Int begin, Int end) {
    HostMover mover(canonical, tiling.most_elements());
    Int elements = 0;
    const auto bases_at = [&](Int i) {
      return i < end ? bases_of(canonical.stages, canonical.values, addresses, i / tiles)
                     : std::nullopt;
    };
    std::optional<HostBases> next = bases_at(begin);
    for (Int i = begin; i < end; ++i) {
      const std::optional<HostBases> bases = std::exchange(next, bases_at(i + 1));
      if (next && tiles == 1) prefetch_page((*next)[kSource], canonical.source().span);
      if (!bases) continue;
      if (aside && (aside->holds(i / tiles) || (*bases)[kSource] == (*bases)[kDestination]))
        continue;
      const HostTile tile = tiling.at(i % tiles);
      mover.move(tile, *bases);
      elements += tile.elements();
    }
    const Int per_byte = canonical.stages.has_nibbles ? 2 : 1;
    if (progress) progress(elements * canonical.destination().element_bytes / per_byte);
  };
  const Int tile_bytes = tiling.most_elements() * canonical.source().element_bytes;
  in_parts(tiles * canonical.pages(), ceil_div(kTaskBytes, tile_bytes), move_tiles, threads);
  if (aside) aside->put_in_place();
}

}  // namespace permuted
