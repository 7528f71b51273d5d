#include "client/transfer/transfer.hpp"

#include <permuted/host.hpp>

#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

enum class Memory { kPageable, kPinned, kOnGpu };

struct Mapping {
  Memory memory;
  CUdeviceptr start;  // Of the allocation, or of what was pinned in one call.
  std::size_t bytes;

  bool operator==(const Mapping&) const = default;
};

// Addresses that are only reserved, as in a pool that grows, have a range but no type.
Mapping mapping_at(const void* address) {
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  unsigned type = 0;
  CUdeviceptr start = 0;
  std::size_t bytes = 0;
  std::array<void*, 3> values{&type, &start, &bytes};
  check(driver().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                        reinterpret_cast<CUdeviceptr>(address)),
        "ask about an address");
  if (type == CU_MEMORYTYPE_HOST) return {Memory::kPinned, start, bytes};
  return {type == 0 && start == 0 ? Memory::kPageable : Memory::kOnGpu, start, bytes};
}

Memory memory_at(const void* address) { return mapping_at(address).memory; }

// A program may have pinned it piece by piece, and left some out.
Memory memory_of(const View& view, const void* address) {
  if (const Memory first = memory_at(address); first != Memory::kPinned) return first;
  const auto origin = reinterpret_cast<CUdeviceptr>(address);
  const Mapping last = mapping_at(as_pointer(origin + view.span.end - 1));
  for (CUdeviceptr next = origin + view.span.begin; last.memory == Memory::kPinned;) {
    const Mapping piece = mapping_at(as_pointer(next));
    if (piece.memory != Memory::kPinned) break;
    if (piece == last || piece.start + piece.bytes <= next) return Memory::kPinned;
    next = piece.start + piece.bytes;
  }
  return Memory::kPageable;
}

// The driver stages a dense tensor about as fast as two of our threads, and starts sooner.
constexpr Int kLeastBytesForLanes = 4 * kMiB;
constexpr int kLeastThreadsForLanes = 3;
constexpr Int kBytesBetweenChecks = 512 * kMiB;  // For Ctrl-C.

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

void queue_memcpy(const Addresses& addresses, Int offset, Int bytes, const Queue& queue) {
  const ContextScope scope(queue);
  const auto at = [&](OperandId id) {
    return reinterpret_cast<CUdeviceptr>(addresses[id]) + offset;
  };
  check(driver().cuMemcpyAsync(at(kDestination), at(kSource), bytes, queue.stream),
        "copy between the host and the GPU");
}

// Whether one side is on a GPU, and the other is all of one piece, as the driver wants it.
bool is_between(Memory host, const Addresses& addresses, Int bytes) {
  const bool goes_up = memory_at(addresses[kDestination]) == Memory::kOnGpu;
  if (!goes_up && memory_at(addresses[kSource]) != Memory::kOnGpu) return false;
  const auto* start = static_cast<const std::byte*>(addresses[goes_up ? kSource : kDestination]);
  const Mapping first = mapping_at(start);
  return first.memory == host && mapping_at(start + bytes - 1) == first;
}

bool try_drivers_staging(const Work& work, const Addresses& addresses, const Transfer& transfer) {
  const Int bytes = bytes_of_memcpy(work);
  const auto threads = [&] { return transfer.threads > 0 ? transfer.threads : host_threads(); };
  if (bytes == 0 || (bytes >= kLeastBytesForLanes && threads() >= kLeastThreadsForLanes) ||
      !is_between(Memory::kPageable, addresses, bytes))
    return false;
  const RelaxedCapture relaxed;  // Another thread may be capturing.
  for (Int done = 0; done < bytes; done += kBytesBetweenChecks) {
    if (done > 0 && transfer.while_waiting) transfer.while_waiting();
    // A part in the middle may be pinned, and the lanes then start anew.
    if (done > 0 && !is_between(Memory::kPageable, addresses, done + 1)) return false;
    queue_memcpy(addresses, done, std::min(bytes - done, kBytesBetweenChecks), transfer.queue);
    synchronize(transfer.queue);
  }
  return true;
}

}  // namespace

bool try_copy_engine(const Work& work, const Addresses& addresses, const Queue& queue) {
  if (work.problem() == nullptr || work.problem()->max_blocks == 0) return false;
  const Int bytes = bytes_of_memcpy(work);
  if (bytes == 0 || !is_between(Memory::kPinned, addresses, bytes)) return false;
  queue_memcpy(addresses, 0, bytes, queue);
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
