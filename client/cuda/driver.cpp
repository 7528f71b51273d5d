#include "client/cuda/driver.hpp"

#include <array>
#include <atomic>

#include "client/cuda/locks.hpp"
#include "posix/symbols.hpp"

namespace permuted {
namespace {

std::string describe_result(const Driver& functions, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  functions.cuGetErrorName(result, &name);
  functions.cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr)
    return fmt::format("CUDA error {}", static_cast<int>(result));
  return fmt::format("{} ({})", text, name);
}

std::string_view advice_for(CUresult failure_to_start) {
  switch (failure_to_start) {
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return ". Its library and its kernel module are of different versions, as after an upgrade: "
             "reboot, or reload the module";
    case CUDA_ERROR_STUB_LIBRARY:
      return ". This libcuda.so.1 is the toolkit's stub: take its folder off LD_LIBRARY_PATH";
    case CUDA_ERROR_NO_DEVICE:
      return ". Check CUDA_VISIBLE_DEVICES, and in a container that it was given a GPU";
    default:
      return "";
  }
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail(Code::kFailedPrecondition, "no NVIDIA driver was found: {}", dlerror());
  Driver functions;
#define PERMUTED_LOAD(name)                                        \
  load_symbol(functions.name, library, PERMUTED_SYMBOL_NAME(name), \
              "the NVIDIA driver is older than 525");
  PERMUTED_DRIVER_FUNCTIONS(PERMUTED_LOAD)
#undef PERMUTED_LOAD
  if (const CUresult result = functions.cuInit(0); result != CUDA_SUCCESS) {
    fail(Code::kFailedPrecondition, "the NVIDIA driver cannot be used: {}{}",
         describe_result(functions, result), advice_for(result));
  }
  functions.get_parameter_info = reinterpret_cast<decltype(functions.get_parameter_info)>(
      dlsym(library, "cuKernelGetParamInfo"));
  functions.cuDriverGetVersion(&functions.version);
  if (functions.version < 12000) {
    fail(Code::kFailedPrecondition,
         "the driver supports CUDA {}, but permuted needs 12.0. Install NVIDIA driver 525 or later",
         cuda_version_text(functions.version));
  }
  return functions;
}

std::string format_uuid(const CUuuid& uuid) {
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

}  // namespace

// This avoids a lazily initialised static: a child forked during cuInit would wait forever on that
// static's guard.
const Driver& driver() {
  constinit static Driver functions;
  constinit static std::atomic<bool> is_loaded = false;
  if (!is_loaded) {
    const std::lock_guard lock(loading_lock());
    if (!is_loaded) functions = load_driver();
    is_loaded = true;
  }
  return functions;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const Code code = result == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal;
  fail(code, "cannot {}: {}", action, describe_result(driver(), result));
}

std::string architecture_of(int ordinal) {
  const auto attribute = [ordinal](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, ordinal), "query the GPU");
    return value;
  };
  return fmt::format("sm_{}{}", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                     attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
}

// A figure that this driver does not report stays zero.
static Card card_of(int ordinal) {
  const auto figure = [ordinal](CUdevice_attribute which) -> Int {
    int value = 0;
    return driver().cuDeviceGetAttribute(&value, which, ordinal) == CUDA_SUCCESS ? value : 0;
  };
  // Memory moves its bus's width twice a clock.
  const Int kilobits_per_second = 2 * figure(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                                  figure(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  return {figure(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), figure(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
          kilobits_per_second / 8000,
          figure(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)};
}

DeviceInfo describe_device(int ordinal) {
  const Driver& cuda = driver();
  constexpr std::string_view kAction = "query the GPU";
  std::array<char, 256> name{};
  CUuuid uuid{};
  std::size_t bytes = 0;
  check(cuda.cuDeviceGetName(name.data(), name.size() - 1, ordinal), kAction);
  check(cuda.cuDeviceGetUuid_v2(&uuid, ordinal), kAction);
  check(cuda.cuDeviceTotalMem(&bytes, ordinal), kAction);
  return {ordinal, name.data(),     format_uuid(uuid), architecture_of(ordinal),
          bytes,   card_of(ordinal)};
}

std::vector<DeviceInfo> list_devices() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  std::vector<DeviceInfo> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe_device(ordinal));
  return devices;
}

}  // namespace permuted
