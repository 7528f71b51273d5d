#include "core/cpu/host_nibbles.hpp"

#include "core/cpu/vectors/vectors.hpp"

namespace permuted {
namespace {

// Runs of a tile are too short for the hardware's prefetcher.
constexpr Int kPackedRunsAhead = 8;

std::byte nibble_at(const std::byte* packed, Int index) {
  return packed[index >> 1] >> (index & 1) * 4 & std::byte{0xF};
}

void prefetch_run(const std::byte* packed, Int first, const Box& box, OperandId side) {
  if (box.size() < 2) return;
  const std::byte* run = packed + ((first + kPackedRunsAhead * box[1].strides[side]) >> 1);
  for (Int byte = 0; byte < std::min(box[0].extent / 2, kKiB); byte += 64)
    __builtin_prefetch(run + byte, 0, 2);
}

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
    const std::byte nibble = nibble_at(source, source_);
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

void unpack_box(std::byte* to, const std::byte* packed, Int first, const Box& box) {
  const Int count = box[0].extent;
  const Int step = box[0].source_stride();
  for_each_index(axes_from(box, 1), {}, [&](const Offsets& at) {
    const Int start = first + at[kSource];
    Int done = 0;
    if (step == 1) {
      prefetch_run(packed, start, box, kSource);
      if (start % 2 != 0) to[done++] = nibble_at(packed, start);
      const Int pairs = (count - done) / 2;
      vectors::unpack_nibbles(packed + ((start + done) >> 1), pairs, to + done);
      done += 2 * pairs;
    }
    for (; done < count; ++done) to[done] = nibble_at(packed, start + done * step);
    to += count;
  });
}

void pack_box(std::byte* packed, Int first, const std::byte* from, const Box& box) {
  for_each_index(axes_from(box, 1), {}, [&](const Offsets& at) {
    prefetch_run(packed, first + at[kDestination], box, kDestination);
    vectors::pack_nibbles(from, box[0].extent / 2, packed + ((first + at[kDestination]) >> 1));
    from += box[0].extent;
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
