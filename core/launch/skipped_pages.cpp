#include "core/launch/skipped_pages.hpp"

#include "built_in/skipped_pages.cuh"

namespace permuted {

Launch bind_skipped_pages(const Problem& problem) {
  using skipped_pages::kPartBytes;
  using Values = skipped_pages::Arguments;
  const PageAxis& pages = problem.values.pages;
  const Int page_bytes = problem.bytes() / pages.count;
  const Int run_bytes = pages.count == 1 ? page_bytes : pages.strides[kDestination];
  const Int parts = ceil_div(page_bytes, kPartBytes);
  constexpr Int kPartsPerBlock = skipped_pages::kThreads / skipped_pages::kPartThreads;
  Launch launch{.blocks = checked_blocks(ceil_div(pages.count * parts, kPartsPerBlock)),
                .threads = skipped_pages::kThreads};
  launch.add_struct(Values{.indices = {nullptr, problem.stages.index_bytes[kSource] == 8},
                           .source_pages = pages.extents[kSource],
                           .count = static_cast<std::uint64_t>(pages.count),
                           .run_bytes = static_cast<std::uint64_t>(run_bytes),
                           .page_bytes = static_cast<std::uint64_t>(page_bytes),
                           .parts = static_cast<std::uint64_t>(parts)});
  launch.pointers = {{offsetof(Values, result), kDestination},
                     {offsetof(Values, indices.memory), kSourcePages}};
  return launch;
}

}  // namespace permuted
