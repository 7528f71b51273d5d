// Owners for the CUDA objects of a process that is permuted's own. None throws from its destructor.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "client/cuda/built_in_kernel.hpp"
#include "client/cuda/loaded_kernel.hpp"
#include "client/transfer/transfer.hpp"

namespace permuted {

// Makes the device's primary context current on this thread, for the rest of the process.
void use_device(int ordinal);

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

Owned<CUstream> make_stream();
Owned<CUevent> make_event(unsigned flags = CU_EVENT_DEFAULT);

// For pointers that are as aligned as the problem says.
Launcher make_launcher(const LoadedKernel& kernel, const Form& form);
// The same for a problem that a built-in kernel serves.
Launcher make_built_in_launcher(const Canonical& problem, int device, const BuiltInImage& image);

// Records what `enqueue` puts on the stream.
Owned<CUgraphExec> capture_graph(CUstream stream, const std::function<void()>& enqueue);

// Device memory, either allocated here or opened from another process.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t bytes);
  explicit DeviceBuffer(const CUipcMemHandle& handle);
  ~DeviceBuffer();
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;

  [[nodiscard]] CUdeviceptr address() const { return address_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Both have finished when they return.
  void upload(std::size_t offset, std::span<const std::byte> from) const;
  void download(std::size_t offset, std::span<std::byte> to) const;

 private:
  CUdeviceptr address_ = 0;
  std::size_t bytes_ = 0;
  CUresult (*release_)(CUdeviceptr);
};

}  // namespace permuted
