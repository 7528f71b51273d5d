#include "core/cpu/host_nibbles.hpp"

namespace permuted {
namespace {

// Counts through the nibbles of a problem, with the first axis fastest.
class NibbleWalk {
 public:
  NibbleWalk(const Canonical& problem, Int first)
      : axes_(problem.axes),
        source_(problem.origins[kSource]),
        destination_(problem.origins[kDestination]) {
    for (const Axis& axis : axes_) {
      move(axis, indices_.emplace_back(first % axis.extent));
      first /= axis.extent;
    }
  }

  [[nodiscard]] Int destination_byte() const { return destination_ >> 1; }

  // Reads one, and goes on to the next.
  std::byte take(const std::byte* source) {
    const std::byte nibble = source[source_ >> 1] >> (source_ & 1) * 4 & std::byte{0xF};
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const bool wraps = ++indices_[i] == axes_[i].extent;
      move(axes_[i], wraps ? 1 - axes_[i].extent : 1);
      if (!wraps) break;
      indices_[i] = 0;
    }
    return nibble;
  }

 private:
  void move(const Axis& axis, Int steps) {
    source_ += steps * axis.source_stride();
    destination_ += steps * axis.destination_stride();
  }

  const PerAxis<Axis>& axes_;
  PerAxis<Int> indices_;
  Int source_;
  Int destination_;
};

}  // namespace

void move_nibbles(const HostTile& tile, const HostBases& bases) {
  const Int step = tile.box[0].source_stride();
  const Int pairs = tile.box[0].extent / 2;
  for_each_index(axes_from(tile.box, 1), tile.corner, [&](const Offsets& at) {
    // Each pair lies `step` bytes after the last, so its two nibbles keep their places in a byte.
    const std::byte* lows = bases[kSource] + (at[kSource] >> 1);
    const std::byte* highs = bases[kSource] + ((at[kSource] + step) >> 1);
    const Int low_shift = (at[kSource] & 1) * 4;
    const Int high_shift = ((at[kSource] + step) & 1) * 4;
    std::byte* to = bases[kDestination] + (at[kDestination] >> 1);
    for (Int i = 0, offset = 0, stride = step, count = pairs; i < count; ++i, offset += stride)
      to[i] = (lows[offset] >> low_shift & std::byte{0xF}) | highs[offset] >> high_shift << 4;
  });
}

void move_nibbles(const Canonical& problem, const HostBases& bases, Int begin, Int end) {
  NibbleWalk walk(problem, 2 * begin);
  for (Int i = begin; i < end; ++i) {
    std::byte& byte = bases[kDestination][walk.destination_byte()];
    const std::byte low = walk.take(bases[kSource]);
    byte = low | walk.take(bases[kSource]) << 4;
  }
}

}  // namespace permuted
