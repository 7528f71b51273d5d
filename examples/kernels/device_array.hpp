// The little CUDA that these examples need for themselves.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

// Runs an example on the first GPU. It returns whether its result was right.
inline int run_example(bool (*example)()) try {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  const bool is_right = example();
  std::puts(is_right ? "right" : "WRONG");
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : size_(values.size()) {
    check(cuMemAlloc(&address_, size_ * sizeof(T)));
    check(cuMemcpyHtoD(address_, values.data(), size_ * sizeof(T)));
  }
  ~DeviceArray() { cuMemFree(address_); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;

  // NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA spells an address both ways
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(address_); }

  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(size_);
    check(cuMemcpyDtoH(values.data(), address_, size_ * sizeof(T)));
    return values;
  }

 private:
  CUdeviceptr address_ = 0;
  std::size_t size_;
};
