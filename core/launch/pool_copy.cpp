#include "core/launch/pool_copy.hpp"

#include <bit>

#include "core/base/error.hpp"

namespace permuted {
namespace {

// Measured choices. With slabs of this size several blocks share an SM, so that some read while
// others write.
constexpr Int kSlabBytes = 32 * kKiB;
constexpr Int kLeastRunBytes = 64;

Int floor_to_power_of_two(Int value) { return std::bit_floor<std::uint64_t>(value); }

// How much of each page a slab holds.
Int run_bytes_for(const Canonical& problem, Int shared_bytes_per_block) {
  const Int count = problem.values.pages.count;
  if (count > shared_bytes_per_block) {
    reject("pages.count: {} is over the limit of {} for a copy within one cache on this GPU", count,
           shared_bytes_per_block);
  }
  const Int element_bytes = problem.source().element_bytes;
  const auto page_bytes =
      static_cast<Int>(std::bit_ceil<std::uint64_t>(problem.elements() * element_bytes));
  return floor_to_power_of_two(
      std::min({std::max(kSlabBytes / count, kLeastRunBytes), page_bytes,
                pool_copy::kThreads * element_bytes, shared_bytes_per_block / count}));
}

Launch launch_for_tensors(const Canonical& problem, pool_copy::Arguments arguments, Int first) {
  using pool_copy::Arguments;
  arguments.tensor_count = std::min<Int>(pool_copy::kMaxTensors, problem.tensors - first);
  const Int most_blocks = problem.max_blocks > 0 ? problem.max_blocks : kMaxBlocks;
  Launch launch{.blocks = static_cast<std::uint32_t>(
                    std::min<std::uint64_t>(most_blocks, arguments.slabs * arguments.tensor_count)),
                .threads = pool_copy::kThreads};
  launch.add_struct(arguments);
  launch.pointers = {{offsetof(Arguments, from.memory), kSourcePages},
                     {offsetof(Arguments, to.memory), kDestinationPages},
                     {offsetof(Arguments, tensors), kDestination, problem.origins[kDestination],
                      arguments.tensor_count, static_cast<std::size_t>(first)}};
  return launch;
}

}  // namespace

std::string pool_copy_entry(std::size_t entry) {
  return fmt::format("permuted_pool_copy_{}", 1U << entry);
}

Launches bind_pool_copy(const Canonical& problem, Int shared_bytes_per_block) {
  const PageAxis& pages = problem.values.pages;
  const Int run_bytes = run_bytes_for(problem, shared_bytes_per_block);
  const Int bytes = std::min(run_bytes, problem.source().element_bytes);
  const Int pieces = problem.source().element_bytes / bytes;
  const Int columns = problem.elements() * pieces;
  const Int slabs = ceil_div(columns, run_bytes / bytes);
  pool_copy::Arguments arguments{
      .from = {nullptr, problem.stages.index_bytes[kSource] == 8},
      .to = {nullptr, problem.stages.index_bytes[kDestination] == 8},
      .count = static_cast<unsigned>(pages.count),
      .pool_pages = pages.extents[kSource],
      .page_stride = pages.strides[kSource],
      .columns = static_cast<std::uint64_t>(columns),
      .slab_shift = static_cast<unsigned>(std::countr_zero<std::uint64_t>(run_bytes / bytes)),
      .slabs = static_cast<std::uint64_t>(slabs)};
  const auto add_axis = [&](std::uint64_t extent, Int stride) {
    arguments.axes[arguments.rank++] = {extent, stride};
  };
  if (pieces > 1) add_axis(pieces, bytes);
  for (const Axis& axis : problem.axes) add_axis(axis.extent, axis.source_stride());

  Launches launches;
  for (Int first = 0; first < problem.tensors; first += pool_copy::kMaxTensors) {
    Launch& launch = launches.emplace_back(launch_for_tensors(problem, arguments, first));
    launch.entry = std::countr_zero<std::uint64_t>(bytes);
    launch.shared_bytes = pages.count * run_bytes;
  }
  return launches;
}

}  // namespace permuted
