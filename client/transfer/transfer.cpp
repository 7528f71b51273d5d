#include "client/transfer/transfer.hpp"

#include <permuted/host.hpp>

#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

enum class Memory { kPageable, kPinned, kOnGpu };

// Addresses that are only reserved, as in a pool that grows, have a range but no type.
Memory memory_at(const void* address) {
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
  unsigned type = 0;
  CUdeviceptr range = 0;
  std::array<void*, 2> values{&type, &range};
  check(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                        reinterpret_cast<CUdeviceptr>(address)),
        "ask about an address");
  if (type == CU_MEMORYTYPE_HOST) return Memory::kPinned;
  return type == 0 && range == 0 ? Memory::kPageable : Memory::kOnGpu;
}

// A program may have pinned only a part of it.
Memory memory_of(const View& view, const void* address) {
  const Memory first = memory_at(address);
  if (first != Memory::kPinned) return first;
  const auto* start = static_cast<const std::byte*>(address);
  return memory_at(start + view.span.begin) == first &&
                 memory_at(start + view.span.end - 1) == first
             ? first
             : Memory::kPageable;
}

// The driver stages a dense tensor about as fast as two of our threads, and starts sooner.
constexpr Int kLeastBytesForLanes = 4 * kMiB;
constexpr int kLeastThreadsForLanes = 3;

// Zero unless the work is one memcpy from its source's address to its destination's.
Int bytes_of_memcpy(const Work& work) {
  const Problem* problem = work.problem();
  if (problem == nullptr || problem->stages != Stages{.has_few_blocks = problem->max_blocks > 0})
    return 0;
  const auto is_dense = [&](const View& view) {
    return view.remap.empty() && view.span.begin == 0 && view.span.end == problem->bytes();
  };
  return is_dense(problem->destination()) && is_dense(problem->source()) &&
                 problem->source().strides == problem->destination().strides
             ? problem->bytes()
             : 0;
}

void queue_memcpy(const Addresses& addresses, Int bytes, const Queue& queue) {
  const ContextScope scope(queue);
  check(driver().cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(addresses[kDestination]),
                               reinterpret_cast<CUdeviceptr>(addresses[kSource]), bytes,
                               queue.stream),
        "copy between the host and the GPU");
}

bool is_between(Memory host, const Addresses& addresses) {
  // The driver goes by the first byte, even if only a part is pinned.
  const std::array sides{memory_at(addresses[kSource]), memory_at(addresses[kDestination])};
  return std::ranges::is_permutation(sides, std::array{host, Memory::kOnGpu});
}

bool try_drivers_staging(const Work& work, const Addresses& addresses, const Transfer& transfer) {
  const Int bytes = bytes_of_memcpy(work);
  const int threads = transfer.threads > 0 ? transfer.threads : host_threads();
  if (bytes == 0 || (bytes >= kLeastBytesForLanes && threads >= kLeastThreadsForLanes) ||
      !is_between(Memory::kPageable, addresses))
    return false;
  const RelaxedCapture relaxed;  // Another thread may be capturing.
  queue_memcpy(addresses, bytes, transfer.queue);
  synchronize(transfer.queue);
  return true;
}

}  // namespace

bool try_copy_engine(const Work& work, const Addresses& addresses, const Queue& queue) {
  if (work.problem() == nullptr || work.problem()->max_blocks == 0) return false;
  const Int bytes = bytes_of_memcpy(work);
  if (bytes == 0 || !is_between(Memory::kPinned, addresses)) return false;
  queue_memcpy(addresses, bytes, queue);
  return true;
}

OperandSet pageable_operands(const Work& work, const Addresses& addresses) {
  OperandSet pageable;
  for (const OperandId id : work.operands()) {
    bool has_any_on_gpu = false;
    for (const void* address : addresses.all(id)) {
      const Memory memory = memory_of(work.view(id), address);
      pageable[id] = pageable[id] || memory == Memory::kPageable;
      has_any_on_gpu |= memory == Memory::kOnGpu;
    }
    if (pageable[id] && has_any_on_gpu) {
      reject("{}: its list has members both on a GPU and in pageable host memory; make two calls",
             work.view(id).name);
    }
  }
  return pageable;
}

void run_with_pageable(const Request& request, const Work& work, const Addresses& addresses,
                       OperandSet pageable, const Transfer& transfer) {
  for (const OperandId id : work.operands()) {
    if (pageable[id] && is_capturing(transfer.queue)) {
      reject("{}: it is in pageable host memory, which a CUDA graph cannot capture; pin it",
             work.view(id).name);
    }
  }
  if (try_drivers_staging(work, addresses, transfer)) return;
  // A launch for each page would be slow, and all that is left to send is small.
  const bool has_only_small = work.problem() != nullptr && work.problem()->stages.has_pages &&
                              !pageable[kSource] && !pageable[kDestination];
  const bool is_cut =
      can_restrict(request, work) && !has_only_small && !shares_pool(*work.problem(), addresses);
  if (is_cut) return run_in_boxes(request, work, addresses, pageable, transfer);
  run_on_mirrors(
      work, addresses, pageable, transfer,
      [&](const Addresses& on_gpu, CUstream stream) { transfer.launch(request, on_gpu, stream); });
}

}  // namespace permuted
