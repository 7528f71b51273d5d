#include "client/loaded_kernel.hpp"

#include <array>
#include <mutex>
#include <unordered_map>

#include "client/tensor_map.hpp"
#include "client/wire.hpp"
#include "core/error.hpp"

namespace permuted {
namespace {

// More needs the kernel's explicit consent.
constexpr Int kDefaultSharedLimit = 48 * kKiB;

// Lets this thread load code while any stream is being captured.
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

std::string load_action() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return fmt::format(
      "load a kernel (the driver supports CUDA {}.{}; the daemon's NVRTC may not be of a later "
      "major version)",
      version / 1000, version % 1000 / 10);
}

CUlibrary library_of(const v1::Kernel& kernel) {
  static std::mutex mutex;
  static std::unordered_map<std::string, CUlibrary> loaded;  // By key. Guarded by the mutex.
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(kernel.key()); found != loaded.end()) return found->second;
  CUlibrary library = nullptr;
  check(driver().cuLibraryLoadData(&library, kernel.cubin().data(), nullptr, nullptr, 0, nullptr,
                                   nullptr, 0),
        load_action());
  return loaded[kernel.key()] = library;
}

}  // namespace

LoadedKernel::LoadedKernel(const v1::Kernel& kernel, int device)
    : recipe_(from_wire(kernel.recipe())), device_(device) {
  const Driver& cuda = driver();
  const RelaxedCapture relaxed;
  check(cuda.cuLibraryGetKernel(&kernel_, library_of(kernel), recipe_.entry.c_str()),
        load_action());
  if (recipe_.shared_bytes > kDefaultSharedLimit) {
    check(cuda.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(recipe_.shared_bytes), kernel_, device),
          "give a kernel its shared memory");
  }
  // The driver loads code lazily. Where there is a context, that need not wait for the first
  // launch.
  CUfunction function = nullptr;
  const CUresult result = cuda.cuKernelGetFunction(&function, kernel_);
  if (result != CUDA_ERROR_INVALID_CONTEXT) check(result, load_action());
}

void LoadedKernel::launch(const Binding& binding, CUdeviceptr destination, CUdeviceptr source,
                          CUstream stream) const {
  std::array<TensorMap, 2> maps;
  for (std::size_t i = 0; i < binding.maps.size(); ++i) {
    const auto& [arguments, offset] = binding.maps[i];
    maps.at(i) =
        encode_at(arguments, as_pointer((i == 0 ? source : destination) + offset), device_);
  }
  std::array<void*, 5> arguments{&source, &destination,
                                 const_cast<std::byte*>(binding.geometry.data()), maps.data(),
                                 &maps[1]};
  check(driver().cuLaunchKernel(function(), binding.blocks, 1, 1, recipe_.threads, 1, 1,
                                recipe_.shared_bytes, stream, arguments.data(), nullptr),
        "launch the kernel");
}

}  // namespace permuted
