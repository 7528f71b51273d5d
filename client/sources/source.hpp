#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <memory>

namespace permuted {

// What compiles kernels: a daemon, or this process. The methods are those of the RPC. Safe from any
// thread; calls block.
class KernelSource {
 public:
  KernelSource() = default;
  virtual ~KernelSource() = default;
  KernelSource(const KernelSource&) = delete;
  KernelSource& operator=(const KernelSource&) = delete;

  [[nodiscard]] virtual v1::GetKernelResponse get_kernel(
      const v1::GetKernelRequest& request) const = 0;
  [[nodiscard]] virtual v1::ExplainResponse explain(const v1::ExplainRequest& request) const = 0;
  [[nodiscard]] virtual v1::CompileResponse compile(const v1::CompileRequest& request) const = 0;
  // Its pid is zero for this process.
  [[nodiscard]] virtual v1::GetStatusResponse get_status() const = 0;

  // The same source for another thread. It calls nothing of the user's, and reads no variable of
  // the environment, which the user's threads may change meanwhile.
  [[nodiscard]] virtual std::shared_ptr<const KernelSource> for_background() const = 0;
};

using SharedSource = std::shared_ptr<const KernelSource>;

}  // namespace permuted
