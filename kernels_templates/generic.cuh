// The kernel that is right for any strides: each thread finds its elements from their index, in
// destination order. It is also the quickest to start, so small tensors use it.
#pragma once

#include "chunks.cuh"
#include "geometry.cuh"

namespace permuted::device {

template <class Plan>
PERMUTED_INLINE void generic(const Tensors<Plan>& tensors) {
  using Index = typename Plan::Index;
  using Elements = typename Plan::DestinationWindow;
  constexpr U32 kElementBytes = Plan::kElementBytes;
  constexpr U32 kVector = Plan::kElementsPerStore;
  constexpr U32 kStores = Elements::kSize / kVector;
  static_assert(kStores % Plan::kThreads == 0);

  const auto& geometry = tensors.geometry;
  const Corner<Index> corner = Plan::Grid::corner(geometry);
  const U32 left = Elements::inside(geometry, corner.destination_start);
  const Index source_step = Plan::kKnowsSourceStep
                                ? static_cast<Index>(Plan::kSourceStepBytes)
                                : geometry.slots[Elements::kInnerSlot].stride.source;

  // All loads go out before the first store waits for one.
  Bits<kElementBytes * kVector> values[kStores / Plan::kThreads];
  Index targets[kStores / Plan::kThreads];
  for_each_item<kStores, Plan::kThreads>([&](U32 item, U32 round) {
    const Offsets<Index> at =
        corner.offsets + Elements::at(geometry, corner.destination_start + item * kVector);
    targets[round] = at.destination;
    if (item * kVector >= left) return;
    values[round] = pack<kElementBytes, kVector>([&](U32 i) {
      return load_global<kElementBytes>(tensors.source_at(at.source + i * source_step));
    });
  });
  for_each_item<kStores, Plan::kThreads>([&](U32 item, U32 round) {
    if (item * kVector < left) store_global(tensors.destination_at(targets[round]), values[round]);
  });
}

}  // namespace permuted::device
