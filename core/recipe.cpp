#include "core/recipe.hpp"

#include <bit>
#include <cstring>

#include "core/error.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

constexpr Int kMaxBlocks = (Int{1} << 31) - 1;
constexpr std::size_t kHeaderWords = 4;
constexpr std::size_t kSlotWords = 5;

Int extent_of(const Slot& slot, const Canonical& problem) {
  Int product = 1;
  for (const int axis : slot.axes) product *= problem.axes.at(axis).extent;
  return std::min(slot.limit, ceil_div(product + slot.margin, slot.step));
}

// Appends a geometry. Word is the kernel's index type, and Wide has twice its bits. With a lane,
// the strides are those of it and the next.
template <class Word, class Wide, class Bytes>
void write_words(const Recipe& recipe, const Canonical& problem, std::optional<int> lane,
                 Bytes& bytes) {
  const std::size_t start = bytes.size();
  bytes.resize(start + (kHeaderWords + kSlotWords * recipe.slots.size()) * sizeof(Word));
  std::byte* next = bytes.data() + start;
  const auto append = [&next](auto... values) {
    for (const Word word : {static_cast<Word>(values)...}) {
      std::memcpy(next, &word, sizeof word);
      next += sizeof word;
    }
  };
  const auto append_pair = [&](Int source, Int destination, const Lanes& lanes) {
    lane ? append(lanes.at(*lane), lanes.at(*lane + 1)) : append(source, destination);
  };
  append_pair(problem.source_origin, problem.destination_origin, problem.lane_origins);
  append(problem.source_span.begin, problem.source_span.bytes());
  for (const Slot& slot : recipe.slots) {
    const Int extent = extent_of(slot, problem);
    // Granlund and Montgomery: n / extent = (high half of n * magic + n) >> shift.
    const auto shift = std::bit_width(static_cast<Word>(extent - 1));
    append(extent, (((Wide{1} << shift) - extent) << (8 * sizeof(Word))) / extent + 1, shift);
    const Axis& axis = problem.axes.at(slot.axes.at(0));
    append_pair(axis.source_stride, axis.destination_stride, axis.lanes);
  }
}

template <class Bytes>
void write_geometry(const Recipe& recipe, const Canonical& problem, std::optional<int> lane,
                    Bytes& bytes) {
  recipe.problem_class.index_bytes == 4
      ? write_words<std::uint32_t, std::uint64_t>(recipe, problem, lane, bytes)
      : write_words<std::uint64_t, __uint128_t>(recipe, problem, lane, bytes);
}

Int blocks_per_page(const Recipe& recipe, const Canonical& problem) {
  Int tiles = 1;
  for (Int i = 0; i < recipe.grid_slots; ++i)
    tiles = saturating_product(tiles, extent_of(recipe.slots.at(i), problem));
  return (tiles - 1) / recipe.tiles_per_block + 1;
}

void bind_stages(const Recipe& recipe, const Canonical& problem, Int per_page, Binding& binding) {
  binding.values = problem.values;
  binding.values->tiles_per_page = per_page;
  binding.list_capacity = problem.stages.list_capacity;
  for (const int lane : problem.stages.lane_pairs())
    write_geometry(recipe, problem, lane, binding.lane_geometries);
  if (binding.lane_geometries.empty()) binding.lane_geometries.resize(binding.geometry.size());
}

BoundMap bind_map(const MapRecipe& recipe, const Canonical& problem, bool is_source) {
  const Int type_bytes = std::min<Int>(problem.element_bytes, 8);
  TensorMapArguments map{.data_type = tma::unsigned_type(type_bytes),
                         .box = {recipe.box.begin(), recipe.box.end()},
                         .element_strides = std::vector<Int>(recipe.box.size(), 1),
                         .swizzle = recipe.swizzle,
                         .l2_promotion = recipe.l2_promotion};
  for (const int index : recipe.axes) {
    const Axis& axis = problem.axes.at(index);
    if (!map.dims.empty())
      map.strides.push_back(is_source ? axis.source_stride : axis.destination_stride);
    map.dims.push_back(axis.extent);
  }
  Int row_bytes = map.dims.at(0) * problem.element_bytes;
  // A store writes whole chunks, also past a row's end. The kernel's threads write such an end.
  if (!is_source) row_bytes -= row_bytes % kChunkBytes;
  map.dims[0] = row_bytes / type_bytes;
  return {map, is_source ? problem.source_origin : problem.destination_origin};
}

}  // namespace

Binding bind_problem(const Recipe& recipe, const Canonical& problem) {
  if (!contains(recipe.problem_class, problem)) {
    fail(Code::kFailedPrecondition, "the kernel is for the Class '{}', which does not hold '{}'",
         to_string(recipe.problem_class), to_string(classify(problem)));
  }
  const Int per_page = blocks_per_page(recipe, problem);
  const Int blocks = saturating_product(per_page, problem.pages());
  if (blocks > kMaxBlocks)
    fail(Code::kResourceExhausted, "shape: it needs {} blocks, but one launch has at most {}",
         blocks, kMaxBlocks);
  Binding binding{.blocks = static_cast<std::uint32_t>(blocks)};
  write_geometry(recipe, problem, std::nullopt, binding.geometry);
  if (problem.stages.exist()) bind_stages(recipe, problem, per_page, binding);
  for (const MapRecipe& map : recipe.maps)
    binding.maps.push_back(bind_map(map, problem, binding.maps.empty()));
  return binding;
}

}  // namespace permuted
