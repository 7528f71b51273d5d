#include "core/launch/kernel_config.hpp"

#include "core/base/error.hpp"
#include "core/launch/fast_divisor.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

Int extent_of(const Dim& dim, const Canonical& problem) {
  Int product = 1;
  for (const int axis : dim.axes) product *= problem.axes.at(axis).extent;
  return std::min(dim.limit, ceil_div(product + dim.margin, dim.step));
}

// Word is the kernel's index type.
template <class Word, class Wide>
GeometryWords words_of(const KernelConfig& config, const Canonical& problem,
                       const PerAxis<int>& offsets) {
  GeometryWords words;
  const auto append = [&](auto... values) { (words.push_back(static_cast<Word>(values)), ...); };
  for (const int offset : offsets) append(problem.origins[offset]);
  append(problem.source().span.begin, problem.source().span.bytes());
  for (const Dim& dim : config.dims) {
    const Int extent = extent_of(dim, problem);
    const FastDivisor<Word, Wide> divisor(extent);
    append(extent, divisor.magic, divisor.shift);
    for (const int offset : offsets) append(problem.axes.at(dim.axes.at(0)).strides[offset]);
  }
  return words;
}

Int blocks_per_page(const KernelConfig& config, const Canonical& problem) {
  Int tiles = 1;
  for (Int i = 0; i < config.grid_dims; ++i)
    tiles = saturating_product(tiles, extent_of(config.dims.at(i), problem));
  return (tiles - 1) / config.tiles_per_block + 1;
}

std::uint32_t tiles_of(const KernelConfig& config, const Canonical& problem) {
  return checked_blocks(saturating_product(blocks_per_page(config, problem), problem.pages()));
}

Launch::Map bind_map(const MapConfig& config, const Canonical& problem, OperandId side) {
  const Int type_bytes = std::min<Int>(problem.source().element_bytes, 8);
  TensorMapArguments map{.data_type = tma::unsigned_type(type_bytes),
                         .box = {config.box.begin(), config.box.end()},
                         .element_strides = std::vector<Int>(config.box.size(), 1),
                         .swizzle = config.swizzle,
                         .l2_promotion = config.l2_promotion};
  for (const int index : config.axes) {
    const Axis& axis = problem.axes.at(index);
    if (!map.dims.empty()) map.strides.push_back(axis.strides[side]);
    map.dims.push_back(axis.extent);
  }
  Int row_bytes = map.dims.at(0) * problem.source().element_bytes;
  // A TMA store writes whole chunks, even past a row's end. So the map leaves out a row's last,
  // partial chunk, and the kernel's threads write it.
  if (side == kDestination) row_bytes -= row_bytes % kChunkBytes;
  map.dims[0] = row_bytes / type_bytes;
  return {side, problem.origins[side], map};
}

}  // namespace

GeometryWords geometry_of(const KernelConfig& config, const Canonical& problem,
                          const PerAxis<int>& offsets) {
  return config.problem_class.index_bytes == 4
             ? words_of<std::uint32_t, std::uint64_t>(config, problem, offsets)
             : words_of<std::uint64_t, __uint128_t>(config, problem, offsets);
}

void add_geometry(const KernelConfig& config, const GeometryWords& words, Launch& launch) {
  const boost::container::small_vector<std::uint32_t, 64> narrow(words.begin(), words.end());
  launch.add_value(config.problem_class.index_bytes == 4
                       ? std::as_bytes(std::span(narrow.data(), narrow.size()))
                       : std::as_bytes(std::span(words.data(), words.size())));
}

bool serves(const KernelConfig& config, const Canonical& problem) {
  return contains(config.problem_class, problem) &&
         (!config.is_exact() ||
          std::ranges::equal(config.exact_geometry,
                             geometry_of(config, problem, problem.stages.offsets())));
}

Launch start_launch(const KernelConfig& config, const Canonical& problem) {
  const std::uint32_t tiles = tiles_of(config, problem);
  Launch launch{.blocks = problem.max_blocks > 0
                              ? std::min(tiles, static_cast<std::uint32_t>(problem.max_blocks))
                              : tiles,
                .threads = static_cast<std::uint32_t>(config.threads),
                .shared_bytes = static_cast<std::uint32_t>(config.shared_bytes)};
  for (const OperandId side : {kSource, kDestination}) {
    launch.add_pointer(problem.stages.traded(side), problem.stages.list_capacity);
    if (!config.maps.empty()) launch.maps.push_back(bind_map(config.maps.at(side), problem, side));
  }
  return launch;
}

StageValues stage_values(const KernelConfig& config, const Canonical& problem) {
  StageValues values = problem.values;
  for (int i = 0; i < kMaxFurtherInputs; ++i) {
    const Span& span = problem.operands[kSides + i].span;
    values.spans[i] = {span.begin, span.bytes()};
  }
  const FastDivisor<std::uint32_t, std::uint64_t> divisor(values.slots.per_page);
  values.slots.magic = divisor.magic;
  values.slots.shift = divisor.shift;
  values.tiles = tiles_of(config, problem);
  values.tiles_per_page = static_cast<unsigned>(blocks_per_page(config, problem));
  return values;
}

Launch bind_launch(const KernelConfig& config, const Canonical& problem) {
  if (!contains(config.problem_class, problem)) {
    fail(Code::kFailedPrecondition, "the kernel is for the Class '{}', which does not hold '{}'",
         to_string(config.problem_class), to_string(classify(problem)));
  }
  const Stages& stages = problem.stages;
  const GeometryWords geometry = geometry_of(config, problem, stages.offsets());
  if (config.is_exact() && !std::ranges::equal(config.exact_geometry, geometry))
    fail(Code::kFailedPrecondition, "the kernel is exact, and for other extents or strides");
  Launch launch = start_launch(config, problem);
  add_geometry(config, geometry, launch);
  if (!stages.exist()) return launch;
  launch.add_struct(stage_values(config, problem));
  for (OperandId id = kSides; id < kStridedOperands; ++id) {
    if (stages.expression.reads(id)) launch.add_pointer(stages.traded(id));
  }
  for (const OperandRow& row : kPageIndexRows) {
    if (stages.index_bytes[row.side] > 0) launch.add_pointer(row.id);
  }
  return launch;
}

}  // namespace permuted
