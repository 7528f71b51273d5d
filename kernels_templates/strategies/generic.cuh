// The kernel that is right for any strides. It is also the quickest to start, so small tensors use
// it. A tile is a stretch of the elements, in the destination's order over all axes:
//
//   tile     [ vector 0 | vector 1 | vector 2 | .. | vector kThreads | .. ]
//   thread        0          1          2                  0
//
// A thread stores a vector at once. A vector has one or more runs, which each lie along the
// innermost axis. The thread decodes the index of each run, and loads each input's elements as many
// at once as its layout allows.
#pragma once

#include "common/constants.cuh"

namespace permuted::device {

// The destination's window is the tile. The source has none.
struct GenericConstants : WindowConstants {
  static const U32 kElementsPerStore;  // Of a vector, which is aligned. Two, for nibbles.
  static const U32 kElementsPerRun;    // They divide the innermost axis.
  // In place of equal runs, a vector has two: to the end of its row, and from the start of the
  // next.
  static const bool kWraps;
  static const bool kIsRagged;        // The last elements may not fill a vector.
  static const U32 kElementsPerLoad;  // Above 1 where the source is contiguous and aligned.
  // Whether kSourceStepBytes is valid. If not, the step is read from a dim at run time.
  static const bool kKnowsSourceStep;
  static const int kSourceStepBytes;  // Between the sources of neighbours in a run.
  // A block waits for one tile's stores before it starts the next one's. Stores that the link to
  // the host cannot take would queue up, and hold up the reads of other kernels.
  static const bool kPacesStores;
};

template <class Plan>
class Generic {
  using Index = typename Plan::Index;
  using Offsets = OffsetsOf<Plan>;
  using Elements = typename Plan::DestinationWindow;
  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kVector = Plan::kElementsPerStore;
  static constexpr U32 kVectorBytes = kVector * Plan::kDestinationElementBytes;
  static constexpr U32 kRun = Plan::kElementsPerRun;
  static constexpr U32 kStores = Elements::kSize / kVector;

  static_assert(kHasSoundConstants<Plan>);
  static_assert(kVector % kRun == 0 && kVector % Plan::kElementsPerLoad == 0);
  static_assert(Plan::kMasks == 0 || (kRun == kVector && Plan::kElementsPerLoad == 1),
                "padding may start at any element");
  static_assert(Elements::kSize % kVector == 0, "a tile is whole vectors");
  static_assert(!Plan::kCrops || kVector == 1, "a crop may end at any element");

 public:
  PERMUTED_INLINE explicit Generic(const Tensors<Plan>& tensors)
      : tensors_(tensors),
        start_(Plan::Grid::corner(tensors.geometry, tensors.tile).destination_start),
        count_(Elements::inside(tensors.geometry, start_)),
        in_vectors_(Plan::kIsRagged ? count_ - count_ % kVector : count_) {}

  PERMUTED_INLINE void run() const {
    if (!(Elements::kMayBeEmpty || Plan::kIsRagged) || in_vectors_ > 0) store_vectors();
    if constexpr (Plan::kIsRagged) store_last_elements();
  }

  // The block reads all of its elements before it overwrites any.
  PERMUTED_INLINE void run_in_place() const {
    for_each_item_rolled<kStores, kThreads>([&](U32 item) {
      if (const Place place = locate(item); place.is_inside)
        shared::store(item * kVectorBytes, load<kVector>(place));
    });
    barrier();
    for_each_item_rolled<kStores, kThreads>([&](U32 item) {
      if (const Place place = locate(item); place.is_inside)
        store_global(tensors_.destination_at(place.offsets.destination()),
                     shared::load<kVectorBytes>(item * kVectorBytes));
    });
  }

 private:
  struct Place {
    Index first;  // The index of the vector's first element.
    Offsets offsets;
    bool is_inside;
  };

  struct Runs {
    Offsets starts[Plan::kWraps ? 2 : kVector / kRun];
    U32 second;  // If it wraps: the element that starts the second run.
  };

  // All loads are issued before the first store, so that their latencies overlap.
  PERMUTED_INLINE void store_vectors() const {
    Bits<kVectorBytes> values[ceil_div(kStores, kThreads)];
    Place places[ceil_div(kStores, kThreads)];
    for_each_item<kStores, kThreads>([&](U32 item, U32 round) {
      places[round] = locate(item);
      values[round] = !Plan::kCrops || places[round].is_inside ? load<kVector>(places[round])
                                                               : Bits<kVectorBytes>{};
    });
    if constexpr (Plan::kPacesStores) hardware::device_fence();
    for_each_item<kStores, kThreads>([&](U32, U32 round) {
      store_global_if(places[round].is_inside,
                      tensors_.destination_at(places[round].offsets.destination()), values[round]);
    });
  }

  PERMUTED_INLINE void store_last_elements() const {
    const U32 element = in_vectors_ + static_cast<U32>(get_local_id(0));
    if (element >= count_) return;
    const Place place = {start_ + element, offsets_at(start_ + element), true};
    store_global(tensors_.destination_at(place.offsets.destination()), load<1>(place));
  }

  PERMUTED_INLINE Offsets offsets_at(Index index) const {
    return tensors_.geometry.origin + Elements::at(tensors_.geometry, index);
  }

  // An item past the tensor's end gets the tile's first vector, so it may load with no branch.
  PERMUTED_INLINE Place locate(U32 item) const {
    const bool is_inside = item * kVector < in_vectors_;
    const Index first = start_ + (is_inside ? item * kVector : 0);
    const Offsets offsets = offsets_at(first);
    return {first, offsets, is_inside && (!Plan::kCrops || room_at(tensors_, offsets) > 0)};
  }

  PERMUTED_INLINE const auto& row() const { return tensors_.geometry.dims[Elements::kInnerDim]; }

  // Where a vector lies within one row, its last element stands for the second run.
  template <U32 kCount>
  PERMUTED_INLINE Runs runs_of(const Place& place) const {
    Runs runs = {{place.offsets}, 0};
    if constexpr (Plan::kWraps) {
      Index index = place.first;
      const Index left = row().extent - row().take_digit(index);
      runs.second = static_cast<U32>(smaller<Index>(left, kCount - 1));
      runs.starts[1] = offsets_at(place.first + runs.second);
    } else {
      PERMUTED_UNROLL
      for (U32 i = 1; i < kCount / kRun; ++i) runs.starts[i] = offsets_at(place.first + i * kRun);
    }
    return runs;
  }

  // Calls load() with one of the offsets of element i. `step` is its stride within a run.
  template <bool kIsUniform, class Load>
  static PERMUTED_INLINE auto read(const Runs& runs, U32 which, Index step, U32 i, Load load) {
    if constexpr (Plan::kWraps) {
      const Index first = runs.starts[0].at[which];
      const Index second = runs.starts[1].at[which];
      const bool is_in_first = i == 0 || i < runs.second;
      if constexpr (kIsUniform) {
        const auto of_first = load(first);
        const auto of_second = load(second);
        return is_in_first ? of_first : of_second;
      } else {
        return load((is_in_first ? first : second - runs.second * step) + i * step);
      }
    } else {
      return load(runs.starts[i / kRun].at[which] + i % kRun * step);
    }
  }

  template <U32 kCount>
  PERMUTED_INLINE InputElements<Plan, kCount> load_inputs(const Runs& runs) const {
    InputElements<Plan, kCount> inputs;
    Plan::Inputs::for_each([&](auto input) {
      using Input = decltype(input);
      constexpr U32 kWidth = Loaded<Input, kCount>::kWidth;
      const Index step = Input::kWay == Way::kUniform  ? 0
                         : Input::kWay == Way::kVector ? Input::kBytes
                                                       : row().stride.at[Input::kOffset];
      inputs.of(input).fill([&](U32 i) {
        return read<Input::kWay == Way::kUniform>(runs, Input::kOffset, step, i, [&](Index offset) {
          return Plan::kMasks > 0 ? Input::template load_anywhere<kWidth>(tensors_, offset)
                                  : Input::template load<kWidth>(tensors_, offset);
        });
      });
    });
    return inputs;
  }

  template <U32 kCount>
  PERMUTED_INLINE Bits<kCount * Plan::kDestinationElementBytes> load(const Place& place) const {
    constexpr U32 kLoad = smaller(Plan::kElementsPerLoad, kCount);
    constexpr bool kIsUniform = Plan::kKnowsSourceStep && Plan::kSourceStepBytes == 0;
    const Runs runs = runs_of<kCount>(place);
    const Index step =
        Plan::kKnowsSourceStep ? static_cast<Index>(Plan::kSourceStepBytes) : row().stride.source();
    Bits<kLoad * Plan::kElementBytes> loaded = {};
    const auto source_at = [&](U32 i) {
      const auto load = [&](Index at) {
        return load_global<sizeof loaded>(tensors_.source_at(at));
      };
      if (i % kLoad == 0) loaded = read<kIsUniform>(runs, kSource, step, i, load);
      return element_of<Plan::kElementBytes>(loaded, i % kLoad);
    };
    Bits<kCount * Plan::kDestinationElementBytes> old = {};
    if constexpr (Plan::Expression::kReadsDestination)
      old = load_written<sizeof old>(tensors_.destination_at(place.offsets.destination()));
    return evaluate_vector<kCount>(tensors_, source_at, load_inputs<kCount>(runs), old, [&](U32 i) {
      return place.offsets + row().stride.only(Plan::kOffsetsWithinStore) * i;
    });
  }

  const Tensors<Plan>& tensors_;
  const Index start_;
  const U32 count_;       // Of the tile's elements that lie inside the tensor,
  const U32 in_vectors_;  // and of those that make whole vectors.
};

// The two nibbles of a byte need not lie along one axis, so each one's index is decoded.
template <class Plan>
PERMUTED_INLINE void move_single_nibbles(const Tensors<Plan>& tensors) {
  using Elements = typename Plan::DestinationWindow;
  const auto start = Plan::Grid::corner(tensors.geometry, tensors.tile).destination_start;
  const U32 left = Elements::inside(tensors.geometry, start);
  const auto offsets_at = [&](U32 element) {
    return tensors.geometry.origin + Elements::at(tensors.geometry, start + element);
  };
  const auto nibble_at = [&](U32 element) {
    const auto offset = offsets_at(element).source();
    return load_global<1>(tensors.source_at(offset)).word[0] >> (offset % 2 * 4) & 0xF;
  };
  for_each_item<Elements::kSize / 2, Plan::kThreads>([&](U32 item, U32) {
    if (2 * item >= left) return;
    store_global(tensors.destination_at(offsets_at(2 * item).destination()),
                 bits_of<1>(nibble_at(2 * item) | nibble_at(2 * item + 1) << 4));
  });
}

template <class Plan>
PERMUTED_INLINE void run_generic(const Tensors<Plan>& tensors) {
  if constexpr (Plan::kHasNibbles) {
    move_single_nibbles(tensors);
  } else if constexpr (Plan::kInPlace) {
    Generic<Plan>(tensors).run_in_place();
  } else {
    Generic<Plan>(tensors).run();
  }
}

}  // namespace permuted::device
