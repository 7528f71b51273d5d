// The built-in kernels, which know only the type of an element. The host cuts any tensor into boxes
// that are long on both sides, and a block moves one box after another through shared memory:
//
//   source order     [ 0 1 2 3 | 4 5 6 7 ]  -->  shared memory  -->  [ 0 4 | 1 5 | 2 6 | 3 7 ]
//   thread             0 1 2 3   0 1 2 3                               0 1   2 3   0 1   2 3
//
// All boxes have one shape, so a thread works out its elements' offsets only once.
#pragma once

#include "built_in/boxes.cuh"
#include "common/chunks.cuh"
#include "common/geometry.cuh"
#include "expression/numbers.cuh"

namespace permuted::device {

using numbers::Format;

// All that one of these kernels knows.
template <U32 kFromBytes, U32 kToBytes, Format kFrom, Format kTo>
struct BuiltInConstants {
  static constexpr U32 kElementBytes = kFromBytes;
  static constexpr U32 kDestinationElementBytes = kToBytes;

  static PERMUTED_INLINE Bits<kToBytes> cast(Bits<kFromBytes> element) {
    if constexpr (kFrom == numbers::kNone) {
      return element;
    } else {
      return bits_of<kToBytes>(
          numbers::cast<hardware::Math, kFrom, kTo, false, float>(word_of(element)));
    }
  }
};

template <class Plan>
class BuiltIn {
  static constexpr U32 kBytes = Plan::kElementBytes;
  static constexpr U32 kRounds = boxes::rounds_for(kBytes);

 public:
  PERMUTED_INLINE BuiltIn(const Byte* source, Byte* destination, const boxes::Geometry& geometry)
      : source_(source),
        destination_(destination),
        geometry_(geometry),
        reads_(geometry.reads, geometry.box_elements),
        writes_(geometry.writes, geometry.box_elements) {}

  // The next box is loaded while this one is stored, so loads are always in flight.
  PERMUTED_INLINE void run() const {
    Bits<kBytes> elements[kRounds];
    U32 index = static_cast<U32>(get_group_id(0));
    Box box = box_at(index);
    load(box, elements);
    while (true) {
      PERMUTED_UNROLL
      for (U32 round = 0; round < kRounds; ++round)
        shared::store(reads_.cell(round), elements[round]);
      barrier();
      const Box arrived = box;
      index += static_cast<U32>(get_num_groups(0));
      const bool has_next = index < geometry_.box_count;
      if (has_next) load(box = box_at(index), elements);
      store(arrived);
      if (!has_next) return;
      barrier();
    }
  }

 private:
  struct Box {
    I64 source;
    I64 destination;
    bool is_last[boxes::kCuts];
  };

  static PERMUTED_INLINE U32 take_digit(const boxes::Extent& extent, U32& index) {
    return take_digit_by_magic(index, extent.count, extent.magic, extent.shift);
  }

  static PERMUTED_INLINE U32 position_of(U32 round) {
    return static_cast<U32>(get_local_id(0)) % boxes::kThreads + round * boxes::kThreads;
  }

  static PERMUTED_INLINE U32 cell_at(U32 position) {
    return boxes::cell_of(position, kBytes) * boxes::cell_bytes_for(kBytes);
  }

  // This thread's elements of any box, on one side. A set of rounds has a bit for each.
  struct Elements {
    U32 offsets[kRounds];
    U32 cell_pairs[kRounds / 2];  // Registers are short, and a cell's offset fits 16 bits.
    U32 in_any_box = 0;
    U32 beyond_last[boxes::kCuts] = {};

    PERMUTED_INLINE Elements(const boxes::Walk& walk, U32 box_elements) {
      PERMUTED_UNROLL
      for (U32 round = 0; round < kRounds; round += 2) {
        const U32 low = place(walk, box_elements, round);
        const U32 high = place(walk, box_elements, round + 1);
        cell_pairs[round / 2] = low | high << 16;
      }
    }

    // Sets the round's offset, and returns that of its cell.
    PERMUTED_INLINE U32 place(const boxes::Walk& walk, U32 box_elements, U32 round) {
      U32 rest = position_of(round);
      U32 position = 0;
      offsets[round] = walk.start;
      if (rest >= box_elements) return cell_at(rest);
      in_any_box |= only_bit(round);
      PERMUTED_NO_UNROLL
      for (U32 i = 0; i < walk.rank; ++i) {
        const boxes::BoxAxis& axis = walk.axes[i];
        const U32 digit = take_digit(axis.extent, rest);
        offsets[round] += digit * axis.stride;
        position += digit * axis.position_stride;
        if (digit >= axis.last_counts[0]) beyond_last[0] |= only_bit(round);
        if (digit >= axis.last_counts[1]) beyond_last[1] |= only_bit(round);
      }
      return cell_at(position);
    }

    PERMUTED_INLINE U32 cell(U32 round) const {
      return hardware::opaque(cell_pairs[round / 2]) >> round % 2 * 16 & 0xFFFF;
    }

    PERMUTED_INLINE U32 inside(const Box& box) const {
      return in_any_box & ~(box.is_last[0] ? beyond_last[0] : 0) &
             ~(box.is_last[1] ? beyond_last[1] : 0);
    }
  };

  PERMUTED_INLINE Box box_at(U32 index) const {
    Box box = {geometry_.source_origin, geometry_.destination_origin, {}};
    const auto step = [&](const boxes::GridAxis& axis) {
      const U32 digit = take_digit(axis.extent, index);
      box.source += digit * axis.source_stride;
      box.destination += digit * axis.destination_stride;
      return digit + 1 == axis.extent.count;
    };
    box.is_last[0] = step(geometry_.grid[0]);
    box.is_last[1] = step(geometry_.grid[1]);
    PERMUTED_NO_UNROLL
    for (U32 i = boxes::kCuts; i < geometry_.grid_rank; ++i) step(geometry_.grid[i]);
    return box;
  }

  PERMUTED_INLINE void load(const Box& box, Bits<kBytes> (&elements)[kRounds]) const {
    const U32 inside = reads_.inside(box);
    const Byte* corner = source_ + box.source;
    PERMUTED_UNROLL
    for (U32 round = 0; round < kRounds; ++round) {
      // A branch would cost more than to read the box's first element again.
      const U32 offset = has_bit(inside, round) ? reads_.offsets[round] : geometry_.reads.start;
      elements[round] = load_global<kBytes>(corner + offset);
    }
  }

  PERMUTED_INLINE void store(const Box& box) const {
    const U32 inside = writes_.inside(box);
    Byte* corner = destination_ + box.destination;
    const U32 own_cell = cell_at(position_of(0));
    const auto store_rounds = [&](U32 rounds) {
      PERMUTED_UNROLL
      for (U32 round = 0; round < kRounds; ++round) {
        const Bits<kBytes> element =
            shared::load<kBytes>(own_cell + cell_at(round * boxes::kThreads));
        Byte* address = corner + hardware::opaque(writes_.offsets[round]);
        if (has_bit(rounds, round)) store_global(address, Plan::cast(element));
      }
    };
    // Most boxes are full, and then no store needs a test.
    constexpr U32 kAllRounds = (1U << kRounds) - 1;
    inside == kAllRounds ? store_rounds(kAllRounds) : store_rounds(inside);
  }

  const Byte* source_;
  Byte* destination_;
  const boxes::Geometry& geometry_;
  const Elements reads_;
  const Elements writes_;
};

}  // namespace permuted::device
