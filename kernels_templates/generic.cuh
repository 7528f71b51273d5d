// The kernel that is right for any strides: each thread finds its elements from their index, in
// destination order. It is also the quickest to start, so small tensors use it.
#pragma once

#include "stages.cuh"

namespace permuted::device {

template <class Plan>
class Generic {
  using Index = typename Plan::Index;
  using Elements = typename Plan::DestinationWindow;
  static constexpr U32 kThreads = Plan::kThreads;
  static constexpr U32 kVector = Plan::kElementsPerStore;
  static constexpr U32 kVectorBytes = kVector * Plan::kDestinationElementBytes;
  static constexpr U32 kStores = Elements::kSize / kVector;

 public:
  PERMUTED_INLINE explicit Generic(const Tensors<Plan>& tensors)
      : tensors_(tensors),
        corner_(Plan::Grid::corner(tensors.geometry, tensors.tile)),
        left_(Elements::inside(tensors.geometry, corner_.destination_start)) {}

  // All loads go out before the first store waits for one.
  PERMUTED_INLINE void run() const {
    Bits<kVectorBytes> values[ceil_div(kStores, kThreads)];
    Place places[ceil_div(kStores, kThreads)];
    for_each_item<kStores, kThreads>([&](U32 item, U32 round) {
      places[round] = locate(item);
      if (places[round].is_inside) values[round] = load(places[round]);
    });
    for_each_item<kStores, kThreads>([&](U32, U32 round) {
      if (places[round].is_inside)
        store_global(tensors_.destination_at(places[round].offsets.destination), values[round]);
    });
  }

  // The block reads all of its elements before it overwrites any.
  PERMUTED_INLINE void run_in_place() const {
    for_each_item_rolled<kStores, kThreads>([&](U32 item) {
      if (const Place place = locate(item); place.is_inside)
        shared::store(item * kVectorBytes, load(place));
    });
    barrier();
    for_each_item_rolled<kStores, kThreads>([&](U32 item) {
      if (const Place place = locate(item); place.is_inside)
        store_global(tensors_.destination_at(place.offsets.destination),
                     shared::load<kVectorBytes>(item * kVectorBytes));
    });
  }

 private:
  struct Place {
    Offsets<Index> offsets;
    Lanes<Plan> lanes;
    bool is_inside;
  };

  PERMUTED_INLINE Place locate(U32 item) const {
    const auto offsets_in = [&](const auto& geometry) {
      return geometry.origin + Elements::at(geometry, corner_.destination_start + item * kVector);
    };
    const auto lanes = Lanes<Plan>::of(tensors_, offsets_in);
    return {offsets_in(tensors_.geometry), lanes,
            item * kVector < left_ && (!Plan::kCrops || lanes.room(tensors_) > 0)};
  }

  PERMUTED_INLINE Bits<kVectorBytes> load(const Place& place) const {
    const auto step_in = [](const auto& geometry) {
      return geometry.slots[Elements::kInnerSlot].stride;
    };
    const Index step = Plan::kKnowsSourceStep ? static_cast<Index>(Plan::kSourceStepBytes)
                                              : step_in(tensors_.geometry).source;
    return convert_and_pack<kVector>(
        tensors_,
        [&](U32 i) {
          return load_global<Plan::kElementBytes>(
              tensors_.source_at(place.offsets.source + i * step));
        },
        [&](U32 i) {
          return place.lanes + Lanes<Plan>::of(
                                   tensors_,
                                   [&](const auto& geometry) { return step_in(geometry) * i; },
                                   Plan::kPairsInRow);
        });
  }

  const Tensors<Plan>& tensors_;
  const Corner<Index> corner_;
  const U32 left_;
};

template <class Plan>
PERMUTED_INLINE void generic(const Tensors<Plan>& tensors) {
  if constexpr (Plan::kInPlace) {
    Generic<Plan>(tensors).run_in_place();
  } else {
    Generic<Plan>(tensors).run();
  }
}

}  // namespace permuted::device
