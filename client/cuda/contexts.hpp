// A context takes hundreds of megabytes of its GPU, so we work in those that the caller has made.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "client/cuda/driver.hpp"

namespace permuted {

// The device of the calling thread's context. With no context, it is the device that `memory` is
// on, or else 0, as the CUDA runtime assumes.
int current_device(const void* memory = nullptr);

// Empty for memory that the driver does not know.
std::optional<int> device_of(const void* memory);

// Where work is queued.
struct Queue {
  int device = 0;
  CUstream stream = nullptr;
  const void* memory = nullptr;  // Something that the work uses.
};

// Makes a context of a device current for this scope, unless one already is.
class ContextScope {
 public:
  // For work. It takes the context of the stream, or else of the memory. If neither has one, as
  // with the default stream and memory from a pool, it takes the primary context.
  explicit ContextScope(const Queue& queue);
  // For what can do without: it takes the primary context only if that has been made already.
  explicit ContextScope(int device);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  [[nodiscard]] bool has_context() const { return has_context_; }

 private:
  void push(CUcontext context);

  bool has_context_ = true;
  bool has_pushed_ = false;
};

// Lets this thread load code, allocate and wait while a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& cuda_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

inline bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }

// Whether work that is queued there goes into a CUDA graph.
bool is_capturing(const Queue& queue);

// Whether the queue's kernels can reach host memory at this very address: it is pinned or managed.
bool can_reach(const Queue& queue, const void* memory);

// Stands for the work that is queued when it is made. Not for a stream that is being captured.
class QueuedWork {
 public:
  explicit QueuedWork(const Queue& queue, CUevent_flags flags = CU_EVENT_DISABLE_TIMING);
  [[nodiscard]] bool is_done() const;
  // Both must be done, and have been made with timing.
  [[nodiscard]] double seconds_since(const QueuedWork& earlier) const;
  void delay(const Queue& later) const;

 private:
  std::unique_ptr<CUevent_st, decltype(Driver::cuEventDestroy)> event_;
};

// Returns a function that says whether the work that is now queued will never run again: it is
// done, or if it is being captured, the graph and all its instances are destroyed.
std::function<bool()> watch(const Queue& queue);

// Returns once the work that is now queued is done.
void synchronize(const Queue& queue);

// Work queued on `later` from now on waits for what is now queued on `earlier`. They may be of
// different contexts.
void order_streams(const Queue& earlier, const Queue& later);

}  // namespace permuted
