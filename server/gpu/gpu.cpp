#include "server/gpu/gpu.hpp"

#include "core/base/error.hpp"

namespace permuted {

void use_device(int ordinal) {
  CUcontext context = nullptr;
  const std::string action = fmt::format("use cuda:{}", ordinal);
  check(driver().cuDevicePrimaryCtxRetain(&context, ordinal), action);
  check(driver().cuCtxSetCurrent(context), action);
}

Owned<CUstream> make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_DEFAULT), "create a stream");
  return {stream, driver().cuStreamDestroy};
}

Owned<CUevent> make_event(unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {event, driver().cuEventDestroy};
}

Launcher make_launcher(const LoadedKernel& kernel, const Form& form) {
  return [kernel, launches = kernel.bind(form)](const Addresses& addresses, CUstream stream) {
    kernel.launch(launches, addresses, stream);
  };
}

Launcher make_built_in_launcher(const Canonical& problem, int device, const BuiltInImage& image) {
  const Launch launch = bind_built_in(problem).value();
  return [kernel = BuiltInKernel(launch.entry, device, image), launch](const Addresses& addresses,
                                                                       CUstream stream) {
    kernel.launch(launch, addresses, stream);
  };
}

Owned<CUgraphExec> capture_graph(CUstream stream, const std::function<void()>& enqueue) {
  const Driver& cuda = driver();
  constexpr std::string_view kAction = "capture a graph";
  CUgraph graph = nullptr;
  check(cuda.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), kAction);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const CUresult ended = cuda.cuStreamEndCapture(stream, &graph);
  const Owned<CUgraph> owner(graph, cuda.cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, kAction);
  CUgraphExec executable = nullptr;
  check(cuda.cuGraphInstantiateWithFlags(&executable, graph, 0), kAction);
  return {executable, cuda.cuGraphExecDestroy};
}

DeviceBuffer::DeviceBuffer(std::size_t bytes) : bytes_(bytes), release_(driver().cuMemFree) {
  check(driver().cuMemAlloc(&address_, std::max<std::size_t>(bytes, 1)),
        fmt::format("allocate {} bytes on the GPU", bytes));
}

DeviceBuffer::DeviceBuffer(const CUipcMemHandle& handle) : release_(driver().cuIpcCloseMemHandle) {
  check(driver().cuIpcOpenMemHandle(&address_, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "open the IPC handle");
  CUdeviceptr base = 0;
  const CUresult result = driver().cuMemGetAddressRange(&base, &bytes_, address_);
  if (result != CUDA_SUCCESS) release_(address_);
  check(result, "find the size of the IPC allocation");
  bytes_ -= address_ - base;
}

DeviceBuffer::~DeviceBuffer() { release_(address_); }

void DeviceBuffer::upload(std::size_t offset, std::span<const std::byte> from) const {
  check(driver().cuMemcpyHtoD(address_ + offset, from.data(), from.size()), "copy to the GPU");
  // From pageable memory, the copy may return while its last part is still on the way.
  check(driver().cuStreamSynchronize(nullptr), "copy to the GPU");
}

void DeviceBuffer::download(std::size_t offset, std::span<std::byte> to) const {
  check(driver().cuMemcpyDtoH(to.data(), address_ + offset, to.size()), "copy from the GPU");
}

}  // namespace permuted
