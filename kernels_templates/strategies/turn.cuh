// For aligned views whose tile has a power of two along each axis. An index within the tile is then
// a list of bits, and to permute is to reorder those bits. Here a 4-bit transpose has its rows in
// the bits r, and its columns in the bits c:
//
//   source order         r7 .. r3 | r2 r1 r0 | c7 c6 c5 | c4 c3 | c2 c1 c0
//                                     loads                 chunk     word
//   destination order    c7 ..      c2 c1 c0 | r7 r6 r5 | r4 r3 | r2 r1 r0
//
// A thread loads one chunk for each value of the bits that make a word of the destination. It swaps
// those bits into place in its registers, so shared memory moves only whole words, however narrow
// the elements are. Then the block stores the tile in the destination's order.
#pragma once

#include "common/constants.cuh"
#include "common/swaps.cuh"

namespace permuted::device {

// One bit of an index. It steps so far along an axis, and flips these bits of the byte offset in
// shared memory, which includes a swizzle.
template <U32 kBitAxis, U32 kBitStep, U32 kBitCell>
struct TileBit {
  static constexpr U32 kAxis = kBitAxis;
  static constexpr U32 kStep = kBitStep;
  static constexpr U32 kCell = kBitCell;
};

// Lowest first.
template <class... Members>
struct TileBits {
  static constexpr U32 kCount = 1U << sizeof...(Members);

  static PERMUTED_INLINE U32 coordinate([[maybe_unused]] U32 axis, [[maybe_unused]] U32 index) {
    U32 sum = 0;
    ((sum |= Members::kAxis == axis ? (index & 1) * Members::kStep : 0, index >>= 1), ...);
    return sum;
  }

  static PERMUTED_INLINE U32 cell([[maybe_unused]] U32 index) {
    U32 offset = 0;
    ((offset ^= (index & 1) * Members::kCell, index >>= 1), ...);
    return offset;
  }
};

// The dims are one for each loop, and then one for each axis.
struct TurnConstants : CommonConstants {
  static const bool kPrefetches;  // Each read draws 256 bytes into L2.
  static const U32 kRank;
  static const U32 kLoops;
  struct LoopAxes;  // Numbers: the axis of each digit of the block's index, fastest first.
  struct Box;       // Numbers: the tile's extent along each axis.
  static const U64 kRaggedAxes;  // The set of axes along which a tile may end outside the tensor.

  struct Blocks;   // TileBits: those that tell one thread's registers from another's.
  struct Loads;    // TileBits: those that count a thread's chunks of the source.
  struct Turn;     // Swaps: from the order of the loads to that of the vectors.
  struct Vectors;  // TileBits: those that count a thread's stores to shared memory.
  struct Stores;   // TileBits: those that count the destination's chunks.
};

template <class Plan>
class Turner {
  using Index = typename Plan::Index;
  using Offsets = OffsetsOf<Plan>;
  static constexpr U32 kRank = Plan::kRank;
  static constexpr U32 kWords = Plan::Loads::kCount * kChunkBytes / 4;
  static constexpr U32 kVectorBytes = 4 * kWords / Plan::Vectors::kCount;
  static constexpr U32 kRounds = ceil_div(Plan::Blocks::kCount, Plan::kThreads);

  static_assert(kHasSoundConstants<Plan> && is_power_of_two(Plan::kThreads));
  static_assert(Plan::Blocks::kCount * Plan::Loads::kCount == Plan::Stores::kCount,
                "both sides move the same chunks");

 public:
  PERMUTED_INLINE explicit Turner(const Tensors<Plan>& tensors)
      : tensors_(tensors), corner_(tensors.geometry.origin) {
    Index block = tensors.tile;
    PERMUTED_UNROLL
    for (U32 i = 0; i < Plan::kLoops; ++i) {
      const U32 axis = Plan::LoopAxes::at(i);
      const auto& loop = tensors.geometry.dims[i];
      const Index start =
          (i + 1 == Plan::kLoops ? block : loop.take_digit(block)) * Plan::Box::at(axis);
      corner_ = corner_ + loop.stride * start;
      left_[axis] =
          static_cast<U32>(smaller<Index>(dim_of(axis).extent - start, Plan::Box::at(axis)));
    }
  }

  PERMUTED_INLINE void run() const {
    U32 words[kRounds][kWords];
    for_each_item<Plan::Blocks::kCount, Plan::kThreads>(
        [&](U32, U32 round) { load(place_of<typename Plan::Blocks>(round), words[round]); });
    for_each_item<Plan::Blocks::kCount, Plan::kThreads>([&](U32, U32 round) {
      Plan::Turn::apply(words[round]);
      PERMUTED_UNROLL
      for (U32 i = 0; i < Plan::Vectors::kCount; ++i) {
        shared::store(cell_of<typename Plan::Blocks>(round) ^ Plan::Vectors::cell(i),
                      pack<4, kVectorBytes / 4>([&](U32 word) {
                        return Bits<4>{{words[round][i * kVectorBytes / 4 + word]}};
                      }));
      }
    });
    barrier();
    for_each_item<Plan::Stores::kCount, Plan::kThreads>([&](U32, U32 round) {
      const Place place = place_of<typename Plan::Stores>(round);
      store_global_if(is_inside(place), tensors_.destination_at(offsets_of(place).destination()),
                      shared::load<kChunkBytes>(cell_of<typename Plan::Stores>(round)));
    });
  }

 private:
  // Coordinates within the tile. Those of a thread are kept apart from the constant ones, so that
  // the compiler works them out once.
  struct Place {
    U32 own[kRank];
    U32 fixed[kRank];
  };

  static PERMUTED_INLINE U32 thread() { return static_cast<U32>(get_local_id(0)) % Plan::kThreads; }

  PERMUTED_INLINE const auto& dim_of(U32 axis) const {
    return tensors_.geometry.dims[Plan::kLoops + axis];
  }

  template <class List>
  static PERMUTED_INLINE Place place_of(U32 round) {
    Place place;
    PERMUTED_UNROLL
    for (U32 axis = 0; axis < kRank; ++axis) {
      place.own[axis] = List::coordinate(axis, thread());
      place.fixed[axis] = List::coordinate(axis, round * Plan::kThreads);
    }
    return place;
  }

  template <class List>
  static PERMUTED_INLINE U32 cell_of(U32 round) {
    return List::cell(thread()) ^ List::cell(round * Plan::kThreads);
  }

  PERMUTED_INLINE Offsets offsets_of(const Place& place) const {
    Offsets own = corner_;
    Offsets fixed = {};
    PERMUTED_UNROLL
    for (U32 axis = 0; axis < kRank; ++axis) {
      own = own + dim_of(axis).stride * place.own[axis];
      fixed = fixed + dim_of(axis).stride * place.fixed[axis];
    }
    return own + fixed;
  }

  // A chunk lies inside or outside as a whole.
  PERMUTED_INLINE bool is_inside(const Place& place) const {
    bool is_within = true;
    PERMUTED_UNROLL
    for (U32 axis = 0; axis < kRank; ++axis) {
      if ((Plan::kRaggedAxes >> axis & 1) != 0)
        is_within = is_within && place.own[axis] + place.fixed[axis] < left_[axis];
    }
    return is_within;
  }

  PERMUTED_INLINE void load(const Place& block, U32 (&words)[kWords]) const {
    PERMUTED_UNROLL
    for (U32 i = 0; i < Plan::Loads::kCount; ++i) {
      Place place = block;
      PERMUTED_UNROLL
      for (U32 axis = 0; axis < kRank; ++axis)
        place.fixed[axis] += Plan::Loads::coordinate(axis, i);
      const Chunk chunk = load_chunk_if<Plan::kPrefetches>(
          is_inside(place), tensors_.source_at(offsets_of(place).source()));
      PERMUTED_UNROLL
      for (U32 word = 0; word < 4; ++word) words[4 * i + word] = chunk.word[word];
    }
  }

  const Tensors<Plan>& tensors_;
  Offsets corner_;
  U32 left_[kRank] = {};  // Of the tile, inside the tensor.
};

template <class Plan>
PERMUTED_INLINE void run_turn(const Tensors<Plan>& tensors) {
  Turner<Plan>(tensors).run();
}

}  // namespace permuted::device
