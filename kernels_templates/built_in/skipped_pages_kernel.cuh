// Zeroes the pages that a permute will skip. Most often there is none, and it only reads indices.
#pragma once

#include "built_in/pool_kernel.cuh"
#include "built_in/skipped_pages.cuh"

namespace permuted::device {

template <U32 kBytes>
PERMUTED_INLINE void clear_part(const skipped_pages::Arguments& arguments, U64 page, U64 part) {
  using namespace skipped_pages;
  const U64 end = smaller((part + 1) * kPartBytes, arguments.page_bytes);
  const U64 lane = get_local_id(0) % kPartThreads;
  for (U64 byte = part * kPartBytes + lane * kBytes; byte < end; byte += kPartThreads * kBytes) {
    const U64 run = byte / arguments.run_bytes;
    const U64 runs_between = run * (arguments.count - 1) + page;
    store_global(arguments.result + runs_between * arguments.run_bytes + byte, Bits<kBytes>{});
  }
}

PERMUTED_INLINE void clear_skipped_pages(const skipped_pages::Arguments& arguments) {
  using namespace skipped_pages;
  const U64 item = (get_group_id(0) * kThreads + get_local_id(0)) / kPartThreads;
  const U64 page = item / arguments.parts;
  if (page >= arguments.count) return;
  const I64 index = index_at(arguments.indices, page);
  if (index >= 0 && index < arguments.source_pages) return;
  const U64 address_bits = reinterpret_cast<U64>(arguments.result) | arguments.run_bytes;
  if (bytes_past_aligned<kChunkBytes>(address_bits) == 0) {
    clear_part<kChunkBytes>(arguments, page, item % arguments.parts);
  } else {
    clear_part<1>(arguments, page, item % arguments.parts);
  }
}

}  // namespace permuted::device
