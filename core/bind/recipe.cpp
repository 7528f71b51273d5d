#include "core/bind/recipe.hpp"

#include <cstring>

#include "core/base/error.hpp"
#include "core/bind/fast_divisor.hpp"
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

// Appends the geometry of `track` and the one after it. Word is the kernel's index type.
template <class Word, class Wide, class Bytes>
void write_words(const Recipe& recipe, const Canonical& problem, int track, Bytes& bytes) {
  const std::size_t start = bytes.size();
  bytes.resize(start + (kHeaderWords + kSlotWords * recipe.slots.size()) * sizeof(Word));
  std::byte* next = bytes.data() + start;
  const auto append = [&next](auto... values) {
    for (const Word word : {static_cast<Word>(values)...}) {
      std::memcpy(next, &word, sizeof word);
      next += sizeof word;
    }
  };

  append(problem.origins.at(track), problem.origins.at(track + 1));
  append(problem.source().span.begin, problem.source().span.bytes());
  for (const Slot& slot : recipe.slots) {
    const Int extent = extent_of(slot, problem);
    const FastDivisor<Word, Wide> divisor(extent);
    const Tracks& strides = problem.axes.at(slot.axes.at(0)).strides;
    append(extent, divisor.magic, divisor.shift, strides[track], strides[track + 1]);
  }
}

template <class Bytes>
void write_geometry(const Recipe& recipe, const Canonical& problem, int track, Bytes& bytes) {
  recipe.problem_class.index_bytes == 4
      ? write_words<std::uint32_t, std::uint64_t>(recipe, problem, track, bytes)
      : write_words<std::uint64_t, __uint128_t>(recipe, problem, track, bytes);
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
  if (problem.stages.has_further_values()) {
    const FastDivisor<std::uint32_t, std::uint64_t> slots(problem.further.slots_per_page);
    FurtherValues& further = binding.further.emplace(problem.further);
    further.slots_magic = slots.magic;
    further.slots_shift = slots.shift;
    further.tiles = binding.blocks;
    if (problem.stages.has_few_blocks)
      binding.blocks = std::min(binding.blocks, further.max_blocks);
  }
  binding.list_capacity = problem.stages.list_capacity;
  for (const int track : problem.stages.track_pairs())
    write_geometry(recipe, problem, track, binding.track_geometries);
  if (binding.track_geometries.empty()) binding.track_geometries.resize(binding.geometry.size());
}

BoundMap bind_map(const MapRecipe& recipe, const Canonical& problem, OperandId side) {
  const Int type_bytes = std::min<Int>(problem.source().element_bytes, 8);
  TensorMapArguments map{.data_type = tma::unsigned_type(type_bytes),
                         .box = {recipe.box.begin(), recipe.box.end()},
                         .element_strides = std::vector<Int>(recipe.box.size(), 1),
                         .swizzle = recipe.swizzle,
                         .l2_promotion = recipe.l2_promotion};
  for (const int index : recipe.axes) {
    const Axis& axis = problem.axes.at(index);
    if (!map.dims.empty()) map.strides.push_back(axis.strides[side]);
    map.dims.push_back(axis.extent);
  }
  Int row_bytes = map.dims.at(0) * problem.source().element_bytes;
  // A TMA store writes whole chunks, even past a row's end. So the map leaves out a row's last,
  // partial chunk, and the kernel's threads write it.
  if (kOperands[side].is_written()) row_bytes -= row_bytes % kChunkBytes;
  map.dims[0] = row_bytes / type_bytes;
  return {map, problem.origins[side]};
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
  write_geometry(recipe, problem, kSource, binding.geometry);
  if (problem.stages.exist()) bind_stages(recipe, problem, per_page, binding);
  for (std::size_t side = 0; side < recipe.maps.size(); ++side)
    binding.maps.push_back(bind_map(recipe.maps[side], problem, kSideRows[side].id));
  if (!recipe.exact_geometries.empty() && recipe.exact_geometries != geometries_of(binding))
    fail(Code::kFailedPrecondition, "the kernel is exact, and for other extents or strides");
  return binding;
}

std::string geometries_of(const Binding& binding) {
  std::string bytes(reinterpret_cast<const char*>(binding.geometry.data()),
                    binding.geometry.size());
  return bytes.append(reinterpret_cast<const char*>(binding.track_geometries.data()),
                      binding.track_geometries.size());
}

}  // namespace permuted
