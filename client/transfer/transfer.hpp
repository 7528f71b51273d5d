// Work on a GPU whose operands are partly in pageable host memory.
#pragma once

#include "client/cuda/contexts.hpp"
#include "client/transfer/cutting.hpp"
#include "client/transfer/lanes.hpp"

namespace permuted {

// Those that the driver does not know. Throws for a list that also has a member on a GPU.
OperandSet pageable_operands(const Work& work, const Addresses& addresses);

// A plain copy between pinned memory and a GPU that is to use few blocks needs none. Returns
// whether the work is such a copy, and is now queued.
bool try_copy_engine(const Work& work, const Addresses& addresses, const Queue& queue);

// Queues some work.
using Launcher = std::function<void(const Addresses&, CUstream)>;

struct Transfer {
  using Launch = std::function<void(const Request&, const Addresses&, CUstream)>;

  Queue queue;
  // For a request on memory that the GPU reaches. It is called from several threads. If it is
  // empty, a built-in kernel must serve.
  Launch launch{};
  int threads = 0;                        // As for in_parts.
  std::function<void()> while_waiting{};  // As in ClientOptions.
  Int slot_bytes = kSlotBytes;            // How much of each slot is used.
};

// It starts when the queue's work is done, and returns when all is written. The addresses must have
// been checked. Throws if the queue is being captured.
void run_with_pageable(const Request& request, const Work& work, const Addresses& addresses,
                       OperandSet pageable, const Transfer& transfer);

// One way to do that, which takes any request: each of these operands gets a whole copy on the GPU,
// as aligned as a fresh allocation. `launch` queues the request itself.
void run_on_mirrors(const Work& work, const Addresses& addresses, OperandSet mirrored,
                    const Transfer& transfer, const Launcher& launch);

// The other way, for a request that can be restricted: box by box through the lanes.
void run_in_boxes(const Request& request, const Work& work, const Addresses& addresses,
                  OperandSet staged, const Transfer& transfer);

}  // namespace permuted
