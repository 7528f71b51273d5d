#include "core/bind/pool_copy.hpp"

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

pool_copy::Indices indices_of(OperandId id, const Canonical& problem, const Pointers& pointers) {
  return {kOperands[id].address_in(pointers), problem.stages.operands[id].index_bytes == 8};
}

}  // namespace

std::string pool_copy_entry(Int element_bytes) {
  return fmt::format("permuted_pool_copy_{}", element_bytes);
}

std::vector<PoolCopy> bind_pool_copy(const Canonical& problem, const Pointers& pointers,
                                     Int shared_bytes_per_block) {
  const PageAxis& pages = problem.values.pages;
  const Int run_bytes = run_bytes_for(problem, shared_bytes_per_block);
  const Int bytes = std::min(run_bytes, problem.source().element_bytes);
  const Int pieces = problem.source().element_bytes / bytes;
  const Int columns = problem.elements() * pieces;
  const Int slabs = ceil_div(columns, run_bytes / bytes);
  pool_copy::Arguments arguments{
      .from = indices_of(kSourcePages, problem, pointers),
      .to = indices_of(kDestinationPages, problem, pointers),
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

  const Int most_blocks =
      problem.stages.has_few_blocks ? problem.further.max_blocks : std::numeric_limits<int>::max();
  std::vector<PoolCopy> launches;
  for (const void* tensor : kOperands[kDestination].addresses_in(pointers)) {
    if (launches.empty() || launches.back().arguments.tensor_count == pool_copy::kMaxTensors)
      launches.push_back(
          {bytes, 0, static_cast<std::uint32_t>(pages.count * run_bytes), arguments});
    PoolCopy& launch = launches.back();
    launch.arguments.tensors[launch.arguments.tensor_count++] =
        static_cast<unsigned char*>(const_cast<void*>(tensor)) + problem.origins[kDestination];
    launch.blocks = std::min(most_blocks, slabs * launch.arguments.tensor_count);
  }
  return launches;
}

}  // namespace permuted
