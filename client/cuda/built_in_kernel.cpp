#include "client/cuda/built_in_kernel.hpp"

#include <fmt/format.h>

#include "client/cuda/contexts.hpp"
#include "client/cuda/cubins.hpp"
#include "core/base/architecture.hpp"

namespace permuted {
namespace {

unsigned count_sms(int device) {
  int count = 0;
  check(driver().cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device),
        "query the GPU");
  return std::max(count, 1);
}

}  // namespace

const BuiltInImage& built_in_image_for(int device) {
  const int number = parse_architecture(architecture_of(device)).number;
  for (const BuiltInImage& image : built_in_images()) {
    if (image.architecture / 10 == number / 10 && image.architecture <= number &&
        image.major_version <= driver().version / 1000)
      return image;
  }
  return built_in_images().back();
}

BuiltInKernel::BuiltInKernel(std::size_t kind, int device, const BuiltInImage& image)
    : device_(device),
      kernel_(load_kernel(fmt::format("built-in {}", image.architecture), image.bytes,
                          kBuiltInKinds.at(kind).entry, device)),
      resident_blocks_(count_sms(device) * boxes::kBlocksPerSm) {}

void BuiltInKernel::launch(const BuiltInBinding& binding, const Pointers& pointers,
                           CUstream stream) const {
  const ContextScope scope({device_, stream, pointers.destination});
  std::array<const void*, 3> arguments{&pointers.source, &pointers.destination, &binding.geometry};
  check(driver().cuLaunchKernel(reinterpret_cast<CUfunction>(kernel_),
                                std::min(binding.max_blocks, resident_blocks_), 1, 1,
                                boxes::kThreads, 1, 1, binding.shared_bytes, stream,
                                const_cast<void**>(arguments.data()), nullptr),
        "launch the kernel");
}

}  // namespace permuted
