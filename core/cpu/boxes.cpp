#include "core/cpu/boxes.hpp"

#include <bit>
#include <cstring>

namespace permuted {
namespace {

// A loop shorter than this spends its time starting and stopping,
constexpr Int kShortLoop = 12;
// unless it is a run of this many bytes.
constexpr Int kWorthyRunBytes = 64;

using PlaneCopy = void (*)(std::byte*, const std::byte*, Axis, Axis);

template <Int kBytes>
void copy_plane(std::byte* destination, const std::byte* source, Axis inner, Axis outer) {
  const bool is_contiguous =
      inner.source_stride() == kBytes && inner.destination_stride() == kBytes;
  for (Int row = 0; row < outer.extent; ++row) {
    std::byte* to = destination + row * outer.destination_stride();
    const std::byte* from = source + row * outer.source_stride();
    if (is_contiguous) {
      std::memcpy(to, from, inner.extent * kBytes);
      continue;
    }
#pragma GCC unroll 8
    for (Int i = 0; i < inner.extent; ++i) {
      std::memcpy(to + i * inner.destination_stride(), from + i * inner.source_stride(), kBytes);
    }
  }
}

PlaneCopy plane_copy_for(Int element_bytes) {
  constexpr std::array<PlaneCopy, 5> kByLog2{copy_plane<1>, copy_plane<2>, copy_plane<4>,
                                             copy_plane<8>, copy_plane<16>};
  return kByLog2.at(std::countr_zero(static_cast<std::uint64_t>(element_bytes)));
}

// NOLINTNEXTLINE(misc-no-recursion): one level an axis
void copy_nest(std::byte* destination, const std::byte* source, const PerAxis<Axis>& axes,
               std::size_t count, PlaneCopy plane) {
  if (count <= 2) return plane(destination, source, axes[0], count == 2 ? axes[1] : Axis{});
  const Axis& axis = axes[count - 1];
  for (Int i = 0; i < axis.extent; ++i) {
    copy_nest(destination + i * axis.destination_stride(), source + i * axis.source_stride(), axes,
              count - 1, plane);
  }
}

Int page_at(const void* indices, int index_bytes, Int position) {
  if (index_bytes == 0) return position;
  return index_bytes == 4 ? static_cast<const std::int32_t*>(indices)[position]
                          : static_cast<const Int*>(indices)[position];
}

}  // namespace

std::optional<HostBases> bases_of(const Stages& stages, const StageValues& values,
                                  const Addresses& addresses, Int turn) {
  const PageAxis& pages = values.pages;
  std::array<Int, kSides> page_of_side{};
  for (const OperandRow& row : kPageIndexRows) {
    page_of_side[row.side] =
        page_at(addresses[row.id], stages.index_bytes[row.side], turn % pages.count);
  }
  if (stages.in_place) page_of_side[kDestination] = page_of_side[kSource];

  HostBases bases{};
  for (OperandId id = 0; id < kSides + stages.expression.further_inputs(); ++id) {
    const OperandId side = id == kDestination ? kDestination : kSource;
    const Int page = page_of_side[side];
    if (page < 0 || page >= pages.extents[side]) return std::nullopt;
    const Slots& slots = values.slots;
    const Int offset =
        side == kDestination && stages.has_slots
            ? page / slots.per_page * slots.page_stride + page % slots.per_page * pages.strides[id]
            : page * pages.strides[id];
    const Int tensor = id < kSides ? turn / pages.count : 0;
    bases[id] = static_cast<std::byte*>(addresses.all(stages.traded(id))[tensor]) + offset;
  }
  return bases;
}

// It keeps the order given, unless that makes the inner loop short.
void copy_box(std::byte* destination, const std::byte* source, Box box, Int element_bytes) {
  merge_neighbours(box);
  const bool is_run = box[0].source_stride() == box[0].destination_stride() &&
                      box[0].extent * box[0].source_stride() >= kWorthyRunBytes;
  if (box[0].extent < kShortLoop && !is_run) {
    const auto longest = std::ranges::max_element(box, {}, &Axis::extent);
    std::rotate(box.begin(), longest, longest + 1);
  }
  copy_nest(destination, source, box, box.size(), plane_copy_for(element_bytes));
}

}  // namespace permuted
