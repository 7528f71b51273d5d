// Finding a block's page, and its tensor in a list. Blocks count through the tiles of a page, then
// through the pages, then through the tensors.
#pragma once

#include "common/geometry.cuh"

namespace permuted::device {

template <class Pointer, U32 kCapacity>
struct PointerList {
  Pointer items[kCapacity];
};

// Reads the page indices of one side. kIndexBytes is 0 if it has none, and pages then go in order.
template <U32 kIndexBytes>
struct PageIndices {
  static_assert(kIndexBytes == 0 || kIndexBytes == 4 || kIndexBytes == 8);

  static PERMUTED_INLINE I64 at(const Byte* indices, U32 position) {
    if constexpr (kIndexBytes == 0) return position;
    return kIndexBytes == 4 ? reinterpret_cast<const int*>(indices)[position]
                            : reinterpret_cast<const I64*>(indices)[position];
  }

  // A block can read nothing before it has its index. So the first blocks each bring a sector of
  // the indices into L2, long before the later blocks need it.
  static PERMUTED_INLINE void prefetch(const Byte* indices, U32 count, U32 tile) {
    if constexpr (kIndexBytes > 0) {
      constexpr U32 kPerSector = kSectorBytes / kIndexBytes;
      if (get_local_id(0) == 0 && tile < count / kPerSector)
        hardware::prefetch(indices + U64{tile} * kSectorBytes);
    }
  }
};

// An exact kernel knows it, which spares each block the long wait for a division.
template <class Plan>
PERMUTED_INLINE U32 tiles_per_page(const GeometryOf<Plan>& geometry, const StageValues& values) {
  if constexpr (!Plan::kIsExact) return values.tiles_per_page;
  U32 tiles = 1;
  PERMUTED_UNROLL
  for (U32 i = 0; i != Plan::kGridDims; ++i) tiles *= static_cast<U32>(geometry.dims[i].extent);
  return tiles;
}

template <class Plan>
PERMUTED_INLINE U32 tensor_of_tile(const GeometryOf<Plan>& geometry, const StageValues& values,
                                   U32 tile) {
  return tile / tiles_per_page<Plan>(geometry, values) / static_cast<U32>(values.pages.count);
}

// Moves the pointers to this block's page. Returns false if a page index is out of range, and the
// block must skip the page.
template <class Plan>
PERMUTED_INLINE bool turn_to_page(Tensors<Plan>& tensors, const Byte* source_pages,
                                  const Byte* destination_pages) {
  if constexpr (!Plan::kHasPages) return true;
  const PageAxis& pages = tensors.values->pages;
  const U32 tiles = tiles_per_page<Plan>(tensors.geometry, *tensors.values);
  U32 position = tensors.tile / tiles;
  const auto count = static_cast<U32>(pages.count);
  if constexpr (Plan::kHasList) position %= count;
  Plan::SourcePages::prefetch(source_pages, count, tensors.tile);
  Plan::DestinationPages::prefetch(destination_pages, count, tensors.tile);
  const I64 from = Plan::SourcePages::at(source_pages, position);
  const I64 to = Plan::kInPlace ? from : Plan::DestinationPages::at(destination_pages, position);
  if (from < 0 || from >= pages.extents[kSource] || to < 0 || to >= pages.extents[kDestination])
    return false;
  tensors.tile %= tiles;
  tensors.source += from * pages.strides[kSource];
  if constexpr (Plan::kHasSlots) {
    const Slots& slots = tensors.values->slots;
    auto page = static_cast<U32>(to);
    const U32 slot = take_digit_by_magic(page, slots.per_page, slots.magic, slots.shift);
    tensors.destination += slot * pages.strides[kDestination] + page * slots.page_stride;
  } else {
    tensors.destination += to * pages.strides[kDestination];
  }
  PERMUTED_UNROLL
  for (U32 i = 0; i != Plan::kInputs; ++i) tensors.inputs[i] += from * pages.strides[kSides + i];
  return true;
}

}  // namespace permuted::device
