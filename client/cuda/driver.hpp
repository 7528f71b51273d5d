// The CUDA Driver API, opened at run time so that permuted starts on machines without it.
#pragma once

#include <cuda.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/base/card.hpp"

// cuda.h renames many of these functions by macro, both in Driver's members and where they are
// used. We need only functions from CUDA 12.0 or before, so the macro that renames
// cuEventElapsedTime to a newer version is undone.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);  // NOLINT: the driver's name
// NOLINTNEXTLINE: CUDA 13's header has only a later version of it
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*,
                                              CUgraph*, const CUgraphNode**, std::size_t*);

namespace permuted {

// clang-format off
#define PERMUTED_DRIVER_FUNCTIONS(X)                                                            \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                         \
  X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetUuid_v2) X(cuDeviceGetAttribute)             \
  X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain)                                               \
  X(cuCtxGetDevice) X(cuCtxSetCurrent) X(cuThreadExchangeStreamCaptureMode)                     \
  X(cuLibraryLoadData) X(cuLibraryGetKernel) X(cuKernelGetFunction)          \
  X(cuKernelSetAttribute) X(cuLaunchKernel)                                                     \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemGetAddressRange)          \
  X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async)      \
  X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle)                             \
  X(cuIpcGetEventHandle) X(cuIpcOpenEventHandle)                                                \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent)              \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventElapsedTime)                     \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) \
  X(cuGraphDestroy) X(cuGraphExecDestroy) X(cuTensorMapEncodeTiled) \
  X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuKernelGetAttribute) X(cuPointerGetAttribute)      \
  X(cuStreamGetCtx) X(cuDevicePrimaryCtxGetState) X(cuStreamIsCapturing) X(cuEventQuery)      \
  X(cuStreamGetCaptureInfo_v2) X(cuUserObjectCreate) X(cuGraphRetainUserObject)                 \
  X(cuStreamQuery) X(cuMemcpyAsync) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync)                   \
  X(cuCtxGetCurrent) X(cuCtxGetId) X(cuMemHostRegister) X(cuPointerGetAttributes)               \
  X(cuMemAllocAsync) X(cuMemFreeAsync) X(cuEventSynchronize)
// clang-format on

struct Driver {
#define PERMUTED_DECLARE(name) \
  decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PERMUTED_DRIVER_FUNCTIONS(PERMUTED_DECLARE)
#undef PERMUTED_DECLARE
  // cuKernelGetParamInfo. Null before CUDA 12.4.
  CUresult (*get_parameter_info)(CUkernel, std::size_t index, std::size_t* offset,
                                 std::size_t* bytes) = nullptr;
  int version = 0;  // Such as 13000.
};

// Opens and initialises the driver on first use. Throws kFailedPrecondition if there is no GPU.
const Driver& driver();

// "13.0" for 13000.
std::string cuda_version_text(int version);

// Throws unless `result` is success. `action` completes "cannot ...".
void check(CUresult result, std::string_view action);

struct DeviceInfo {
  int ordinal = 0;
  std::string model;
  std::string uuid;  // As nvidia-smi prints it.
  std::string arch;
  std::size_t memory_bytes = 0;
  Card card;
};

// Such as "sm_90".
std::string architecture_of(int ordinal);

DeviceInfo describe_device(int ordinal);
std::vector<DeviceInfo> list_devices();

}  // namespace permuted
