// A stand-in for libcuda.so.1 with one GPU, whose memory is the host's and whose kernels do
// nothing. It lets CI reach the code that loads, launches and survives faults.
//
// An IPC handle holds the size of its allocation in its first eight bytes.
//
//   MOCK_CUDA_FAULT       While this file exists, a launch causes a sticky error.
//   MOCK_CUDA_STEPS       A folder. Each "load", "wait", "launch", "synchronize" and "close" is
//   noted in
//                         its file "trace", and then hangs while a file of that name is there.
//   MOCK_CUDA_COPY_BYTES  Each kernel copies this many bytes, which is right for one problem.
//   MOCK_CUDA_VERSION     The driver's, such as 12040.
//   MOCK_CUDA_MAJOR       Of the GPU's compute capability.
//   MOCK_CUDA_MINOR       Of the same.
//   MOCK_CUDA_MIB         Of free memory.
//   MOCK_CUDA_INIT        What cuInit returns.
//   MOCK_CUDA_PAGEABLE    Addresses from this one on are pageable, unless they are pinned or were
//                         allocated here. Otherwise all count as a GPU's.
//   MOCK_CUDA_PINNED_MIB  How much can be pinned.
//   MOCK_CUDA_NO_CONTEXT  No thread starts with a context, and the primary one is not yet made.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
#include "client/cuda/driver.hpp"
extern "C" int mock_launch_count();
extern "C" int mock_load_count();
// 0 for the first library that was loaded, and so on.
extern "C" int mock_last_launched_library();
extern "C" int mock_primary_context_uses();
extern "C" int mock_last_blocks();
// The GPU can then reach this host memory, and no other.
extern "C" void mock_pin(CUdeviceptr address, std::size_t bytes);
extern "C" void mock_pin_also(CUdeviceptr address, std::size_t bytes);
// While it is busy, no event is done.
extern "C" void mock_set_busy(int is_busy);
// The stream has work that ends after so many milliseconds. Work that is queued on it later,
// such as an event, ends no earlier. A load waits for all streams, as it does on a GPU.
extern "C" void mock_occupy(std::uintptr_t stream, int milliseconds);
// How long loads have waited in all.
extern "C" int mock_milliseconds_waited();
// From now on this stream is being captured too. Zero ends that.
extern "C" void mock_capture(std::uintptr_t stream);
// The same, but only just after the stream has next been found not to be captured.
extern "C" void mock_capture_in_a_race(std::uintptr_t stream);
// How often a captured stream, or an event of one, was queried, which breaks a real capture.
extern "C" int mock_broken_captures();
extern "C" int mock_pinned_mebibytes();
extern "C" int mock_allocated_mebibytes();
// Destroys the graph that the stream 0xCA is captured into.
extern "C" void mock_destroy_graph();
#pragma GCC visibility pop

namespace {

std::atomic<int> launches = 0;
std::atomic<std::uintptr_t> loads = 0;
std::atomic<std::uintptr_t> last_launched = 0;
std::atomic<int> primary_context_uses = 0;
std::atomic<unsigned> last_blocks = 0;
std::atomic<bool> is_gpu_busy = false;
std::map<CUdeviceptr, std::size_t> pinned;

// Null if there is none.
const auto* range_around(CUdeviceptr address, const std::map<CUdeviceptr, std::size_t>& ranges) {
  const auto next = ranges.upper_bound(address);
  const auto* range = next == ranges.begin() ? nullptr : &*std::prev(next);
  return range != nullptr && address - range->first < range->second ? range : nullptr;
}
std::vector<std::pair<CUhostFn, void*>> objects_of_graph;
thread_local int pushed_contexts = 0;
CUresult sticky = CUDA_SUCCESS;
std::mutex memory_lock;
std::map<CUdeviceptr, std::size_t> sizes;  // Guarded by that.
std::atomic<std::size_t> registered_bytes = 0;
std::map<std::string, CUdeviceptr> opened;

using Clock = std::chrono::steady_clock;
std::mutex streams_lock;
std::map<std::uintptr_t, Clock::time_point> busy_until;  // Guarded by that.
std::atomic<int> milliseconds_waited = 0;
std::atomic<std::uintptr_t> captured_stream = 0;
std::atomic<std::uintptr_t> stream_to_capture = 0;
std::atomic<int> broken_captures = 0;

Clock::time_point end_of(CUstream stream) {
  const std::lock_guard lock(streams_lock);
  return busy_until[reinterpret_cast<std::uintptr_t>(stream)];
}

// The stream 0xCA is always being captured.
bool is_captured(CUstream stream) {
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  return number == 0xCA || (number != 0 && number == captured_stream);
}

void wait_for_all_streams() {
  const Clock::time_point start = Clock::now();
  Clock::time_point last = start;
  {
    const std::lock_guard lock(streams_lock);
    for (const auto& [stream, end] : busy_until) last = std::max(last, end);
  }
  std::this_thread::sleep_until(last);
  milliseconds_waited += static_cast<int>((last - start) / std::chrono::milliseconds(1));
}

// An event holds the time at which it is done.
Clock::time_point& end_of(CUevent event) { return *reinterpret_cast<Clock::time_point*>(event); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA spells an address both ways
void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

CUresult step(const std::string& name) {
  const char* folder = std::getenv("MOCK_CUDA_STEPS");
  if (folder == nullptr) return sticky;
  const std::string prefix = std::string(folder) + "/";
  std::ofstream(prefix + "trace", std::ios::app) << name << "\n";
  while (access((prefix + name).c_str(), F_OK) == 0) usleep(1000);
  return sticky;
}

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = static_cast<T>(value);
  return sticky;
}

// Handles need only differ from null.
template <class T>
CUresult give_handle(T** out) {
  return give(out, reinterpret_cast<T*>(&launches));
}

CUresult copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return sticky;
}

}  // namespace

// NOLINTBEGIN(readability-*): the names are cuda.h's
int mock_launch_count() { return launches; }
int mock_load_count() { return static_cast<int>(loads); }
int mock_last_launched_library() { return static_cast<int>(last_launched) - 1; }
int mock_primary_context_uses() { return primary_context_uses; }
int mock_last_blocks() { return static_cast<int>(last_blocks); }
void mock_pin(CUdeviceptr address, std::size_t bytes) { pinned = {{address, bytes}}; }
void mock_pin_also(CUdeviceptr address, std::size_t bytes) { pinned[address] = bytes; }
void mock_set_busy(int is_busy) { is_gpu_busy = is_busy != 0; }
void mock_occupy(std::uintptr_t stream, int milliseconds) {
  const std::lock_guard lock(streams_lock);
  busy_until[stream] = Clock::now() + std::chrono::milliseconds(milliseconds);
}
int mock_milliseconds_waited() { return milliseconds_waited; }
void mock_capture(std::uintptr_t stream) { captured_stream = stream; }
void mock_capture_in_a_race(std::uintptr_t stream) { stream_to_capture = stream; }
int mock_broken_captures() { return broken_captures; }
int mock_pinned_mebibytes() { return static_cast<int>(registered_bytes >> 20); }
int mock_allocated_mebibytes() {
  const std::lock_guard lock(memory_lock);
  std::size_t bytes = 0;
  for (const auto& [address, size] : sizes) bytes += size;
  return static_cast<int>(bytes >> 20);
}
void mock_destroy_graph() {
  for (const auto& [destroy, object] : std::exchange(objects_of_graph, {})) destroy(object);
}

CUresult cuInit(unsigned) { return static_cast<CUresult>(setting("MOCK_CUDA_INIT", 0)); }
CUresult cuDriverGetVersion(int* version) {
  return give(version, setting("MOCK_CUDA_VERSION", 13000));
}
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "CUDA_ERROR_MOCK"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "a mock fault"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGetName(char* name, int, CUdevice) {
  return copy(name, "Mock GPU", sizeof "Mock GPU");
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) {
  return copy(uuid, "0123456789abcdef", sizeof *uuid);
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, 1024);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, setting("MOCK_CUDA_MAJOR", 9));
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return give(value, setting("MOCK_CUDA_MINOR", 0));
  const bool is_sm_count = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
  return give(value, is_sm_count ? setting("MOCK_CUDA_SMS", 0) : 0);
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, 1 << 30); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  ++primary_context_uses;
  return give_handle(context);
}
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* is_active) {
  return give(is_active, primary_context_uses > 0 || setting("MOCK_CUDA_NO_CONTEXT", 0) == 0);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const CUresult result = give(status, is_captured(stream));
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  if (number != 0 && number == stream_to_capture) captured_stream = stream_to_capture.exchange(0);
  return result;
}
CUresult cuStreamQuery(CUstream stream) {
  if (is_captured(stream)) ++broken_captures;
  return Clock::now() < end_of(stream) ? CUDA_ERROR_NOT_READY : sticky;
}
CUresult cuUserObjectCreate(CUuserObject*, void* object, CUhostFn destroy, unsigned, unsigned) {
  objects_of_graph.emplace_back(destroy, object);
  return sticky;
}
CUresult cuStreamGetCtx(CUstream, CUcontext* context) { return give_handle(context); }
CUresult cuCtxPushCurrent(CUcontext) {
  ++pushed_contexts;
  return sticky;
}
CUresult cuCtxPopCurrent(CUcontext*) {
  --pushed_contexts;
  return sticky;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  const bool has_context = pushed_contexts > 0 || setting("MOCK_CUDA_NO_CONTEXT", 0) == 0;
  return has_context ? give(device, 0) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  step("load");
  wait_for_all_streams();
  return give(library, host(++loads));
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char*) {
  return give(kernel, static_cast<void*>(library));
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned,
                        unsigned, unsigned, unsigned, CUstream, void** arguments, void**) {
  ++launches;
  last_blocks = blocks;
  last_launched = reinterpret_cast<std::uintptr_t>(function);
  step("launch");
  if (const int bytes = setting("MOCK_CUDA_COPY_BYTES", 0))
    copy(*static_cast<void**>(arguments[1]), *static_cast<void**>(arguments[0]), bytes);
  const char* fault = std::getenv("MOCK_CUDA_FAULT");
  if (fault != nullptr && access(fault, F_OK) == 0) sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  *address = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  const std::lock_guard lock(memory_lock);
  sizes[*address] = bytes;
  return sticky;
}
CUresult cuMemFree(CUdeviceptr address) {
  const std::lock_guard lock(memory_lock);
  sizes.erase(address);
  std::free(host(address));
  return sticky;
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) {
  return cuMemAlloc(address, bytes);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return cuMemFree(address); }
CUresult cuMemHostRegister(void*, size_t bytes, unsigned) {
  if (registered_bytes + bytes > size_t(setting("MOCK_CUDA_PINNED_MIB", 1024)) << 20)
    return CUDA_ERROR_OUT_OF_MEMORY;
  registered_bytes += bytes;
  return sticky;
}
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void** values,
                                CUdeviceptr address) {
  auto* type = static_cast<unsigned*>(values[0]);
  if (const auto* range = range_around(address, pinned)) {
    *static_cast<CUdeviceptr*>(values[1]) = range->first;
    *static_cast<std::size_t*>(values[2]) = range->second;
    return give(type, CU_MEMORYTYPE_HOST);
  }
  const char* first_pageable = std::getenv("MOCK_CUDA_PAGEABLE");
  if (first_pageable == nullptr || address < std::stoull(first_pageable))
    return give(type, CU_MEMORYTYPE_DEVICE);
  const std::lock_guard lock(memory_lock);
  return give(type, range_around(address, sizes) != nullptr ? CU_MEMORYTYPE_DEVICE : 0);
}
CUresult cuCtxGetCurrent(CUcontext* context) { return give_handle(context); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) { return give(id, 1); }
CUresult cuEventSynchronize(CUevent) { return sticky; }
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return give(free, *total = size_t(setting("MOCK_CUDA_MIB", 100)) << 20);
}
CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  const std::lock_guard lock(memory_lock);
  return give(bytes, sizes[*base = address]);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(host(to), from, bytes);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy(to, host(from), bytes);
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return cuMemcpyHtoD(to, std::bit_cast<const void*>(from), bytes);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return copy(host(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, host(from), bytes);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  std::memset(host(to), value, bytes);
  return sticky;
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  std::size_t bytes = 0;
  std::memcpy(&bytes, handle.reserved, sizeof bytes);
  if (bytes == 0) return CUDA_ERROR_INVALID_HANDLE;
  CUdeviceptr& known = opened[std::string(handle.reserved, sizeof handle.reserved)];
  if (known == 0) cuMemAlloc(&known, bytes);
  return give(address, known);
}
CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return handle.reserved[0] == 0 ? CUDA_ERROR_INVALID_HANDLE : cuEventCreate(event, 0);
}
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return step("wait"); }
CUresult cuStreamSynchronize(CUstream) { return step("synchronize"); }
CUresult cuEventCreate(CUevent* event, unsigned) {
  return give(event, reinterpret_cast<CUevent>(new Clock::time_point()));
}
CUresult cuEventDestroy(CUevent event) {
  delete &end_of(event);
  return sticky;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(&end_of(event), is_captured(stream) ? Clock::time_point::max() : end_of(stream));
}
CUresult cuEventQuery(CUevent event) {
  if (end_of(event) == Clock::time_point::max()) ++broken_captures;
  return is_gpu_busy || Clock::now() < end_of(event) ? CUDA_ERROR_NOT_READY : sticky;
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) { return give(milliseconds, 1); }

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel, CUdevice) {
  return give(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    return range_around(address, pinned) != nullptr
               ? give(static_cast<CUdeviceptr*>(value), address)
               : CUDA_ERROR_INVALID_VALUE;
  }
  if (attribute == CU_POINTER_ATTRIBUTE_CONTEXT) return give_handle(static_cast<CUcontext*>(value));
  return give(static_cast<int*>(value), 0);
}
// A map holds only its address.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void* address,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return copy(map, static_cast<void*>(&address), sizeof address);
}

// The rest have no effect.

CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                   const CUgraphNode**, size_t*) {
  return sticky;
}
CUresult cuGraphRetainUserObject(CUgraph, CUuserObject, unsigned, unsigned) { return sticky; }
CUresult cuCtxSetCurrent(CUcontext) { return sticky; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return sticky; }
CUresult cuKernelGetFunction(CUfunction*, CUkernel) { return sticky; }
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) { return sticky; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr, CUdeviceptr, size_t, CUstream) { return sticky; }
CUresult cuIpcGetMemHandle(CUipcMemHandle*, CUdeviceptr) { return sticky; }
CUresult cuIpcCloseMemHandle(CUdeviceptr) { return step("close"); }
CUresult cuIpcGetEventHandle(CUipcEventHandle*, CUevent) { return sticky; }
CUresult cuStreamCreate(CUstream*, unsigned) { return sticky; }
CUresult cuStreamDestroy(CUstream) { return sticky; }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return sticky; }
CUresult cuStreamEndCapture(CUstream, CUgraph*) { return sticky; }
CUresult cuGraphInstantiateWithFlags(CUgraphExec*, CUgraph, unsigned long long) { return sticky; }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return sticky; }
CUresult cuGraphDestroy(CUgraph) { return sticky; }
CUresult cuGraphExecDestroy(CUgraphExec) { return sticky; }
// NOLINTEND(readability-*)
