#include "client/cuda/contexts.hpp"

#include <fmt/format.h>

#include <atomic>

namespace permuted {
namespace {

template <class Value>
std::optional<Value> attribute_of(const void* memory, CUpointer_attribute attribute) {
  Value value{};
  const auto address = reinterpret_cast<CUdeviceptr>(memory);
  if (memory == nullptr ||
      driver().cuPointerGetAttribute(&value, attribute, address) != CUDA_SUCCESS)
    return std::nullopt;
  return value;
}

bool is_current(int device) {
  CUdevice current = 0;
  return driver().cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device;
}

// Null for the default streams, which every context has.
CUcontext context_of(CUstream stream) {
  if (is_legacy(stream) || stream == CU_STREAM_PER_THREAD) return nullptr;
  CUcontext context = nullptr;
  check(driver().cuStreamGetCtx(stream, &context), "use the stream");
  return context;
}

// Never released: the last release would reset the context under the work that we queue.
CUcontext primary_context(int device) {
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), fmt::format("use cuda:{}", device));
  return context;
}

// An event must be made in the context of the stream that records it.
CUevent record_event(const Queue& queue, CUevent_flags flags) {
  const Driver& cuda = driver();
  const ContextScope scope(queue);
  CUcontext own = context_of(queue.stream);
  if (own != nullptr) check(cuda.cuCtxPushCurrent(own), "use the stream");
  CUevent event = nullptr;
  CUresult result = cuda.cuEventCreate(&event, flags);
  if (result == CUDA_SUCCESS) result = cuda.cuEventRecord(event, queue.stream);
  if (result != CUDA_SUCCESS && event != nullptr) cuda.cuEventDestroy(event);
  if (own != nullptr) cuda.cuCtxPopCurrent(&own);
  check(result, "record an event");
  return event;
}

// The graph that is being captured owns an object, which the driver destroys after the graph's last
// launch has ended.
std::function<bool()> watch_graph(const Queue& queue) {
  using Flag = std::shared_ptr<std::atomic<bool>>;
  const ContextScope scope(queue);
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  check(
      driver().cuStreamGetCaptureInfo_v2(queue.stream, &status, nullptr, &graph, nullptr, nullptr),
      "query the capture");
  const Flag is_gone = std::make_shared<std::atomic<bool>>(false);
  const auto on_destruction = [](void* flag) {
    **std::unique_ptr<Flag>(static_cast<Flag*>(flag)) = true;
  };
  CUuserObject object = nullptr;
  check(driver().cuUserObjectCreate(&object, new Flag(is_gone), on_destruction, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "watch the graph");
  check(driver().cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
        "watch the graph");
  return [is_gone] { return is_gone->load(); };
}

}  // namespace

std::optional<int> device_of(const void* memory) {
  return attribute_of<int>(memory, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
}

int current_device(const void* memory) {
  CUdevice device = 0;
  return driver().cuCtxGetDevice(&device) == CUDA_SUCCESS ? device : device_of(memory).value_or(0);
}

ContextScope::ContextScope(const Queue& queue) {
  if (is_current(queue.device)) return;
  CUcontext context = context_of(queue.stream);
  if (context == nullptr && device_of(queue.memory) == queue.device)
    context = attribute_of<CUcontext>(queue.memory, CU_POINTER_ATTRIBUTE_CONTEXT).value_or(nullptr);
  push(context != nullptr ? context : primary_context(queue.device));
}

ContextScope::ContextScope(int device) {
  if (is_current(device)) return;
  unsigned flags = 0;
  int is_active = 0;
  check(driver().cuDevicePrimaryCtxGetState(device, &flags, &is_active),
        fmt::format("use cuda:{}", device));
  has_context_ = is_active != 0;
  if (has_context_) push(primary_context(device));
}

void ContextScope::push(CUcontext context) {
  check(driver().cuCtxPushCurrent(context), "make a context current");
  has_pushed_ = true;
}

ContextScope::~ContextScope() {
  CUcontext context = nullptr;
  if (has_pushed_) driver().cuCtxPopCurrent(&context);
}

bool is_capturing(const Queue& queue) {
  // The default stream cannot be captured, and asking about it fails while another stream is.
  if (is_legacy(queue.stream)) return false;
  const ContextScope scope(queue);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(queue.stream, &status), "query the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void synchronize(const Queue& queue) {
  const ContextScope scope(queue);
  check(driver().cuStreamSynchronize(queue.stream), "wait for a stream");
}

bool can_reach(const Queue& queue, const void* memory) {
  const ContextScope scope(queue);
  return attribute_of<CUdeviceptr>(memory, CU_POINTER_ATTRIBUTE_DEVICE_POINTER) ==
         reinterpret_cast<CUdeviceptr>(memory);
}

QueuedWork::QueuedWork(const Queue& queue, CUevent_flags flags)
    : event_(record_event(queue, flags), driver().cuEventDestroy) {}

double QueuedWork::seconds_since(const QueuedWork& earlier) const {
  const RelaxedCapture relaxed;
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()),
        "time the GPU");
  return milliseconds / 1e3;
}

bool QueuedWork::is_done() const {
  const RelaxedCapture relaxed;
  return driver().cuEventQuery(event_.get()) != CUDA_ERROR_NOT_READY;
}

void QueuedWork::delay(const Queue& later) const {
  check(driver().cuStreamWaitEvent(later.stream, event_.get(), 0), "order two streams");
}

std::function<bool()> watch(const Queue& queue) {
  if (is_capturing(queue)) return watch_graph(queue);
  return [work = std::make_shared<const QueuedWork>(queue)] { return work->is_done(); };
}

void order_streams(const Queue& earlier, const Queue& later) {
  const ContextScope scope(later);
  QueuedWork(earlier).delay(later);
}

}  // namespace permuted
