#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "client/driver.hpp"

namespace permuted {

// A user's choice of device: "auto" or nothing, "cpu", "cuda", "cuda:N", or a UUID as "GPU-...".
class DeviceName {
 public:
  explicit DeviceName(std::string_view text);

  [[nodiscard]] bool is_cpu() const { return text_ == "cpu"; }
  [[nodiscard]] bool is_auto() const { return text_ == "auto"; }

  // The GPU meant, or nothing for the CPU, which "auto" means if there is no GPU. `why_none`
  // explains an empty list.
  [[nodiscard]] std::optional<DeviceInfo> pick(std::span<const DeviceInfo> devices,
                                               std::string_view why_none) const;

 private:
  std::string text_;
};

// "cuda:N"
std::string name_of(const DeviceInfo& device);

v1::GetStatusResponse::Device to_wire(const DeviceInfo& device);

}  // namespace permuted
