#include "client/transfer/transfer.hpp"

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

}  // namespace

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
