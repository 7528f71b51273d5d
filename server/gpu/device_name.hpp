#pragma once

#include <permuted/internal/messages.pb.h>

#include <optional>
#include <string>
#include <string_view>

#include "client/cuda/driver.hpp"

namespace permuted {

// A user's choice of device: "auto" or nothing, "cpu", "cuda", "cuda:N", or a UUID as "GPU-...".
class DeviceName {
 public:
  explicit DeviceName(std::string_view text);

  [[nodiscard]] bool is_cpu() const { return text_ == "cpu"; }
  [[nodiscard]] bool is_auto() const { return text_ == "auto"; }

  // The GPU meant, or nothing for the CPU, which "auto" means if there is no GPU.
  [[nodiscard]] std::optional<DeviceInfo> pick(const internal::Inventory& inventory) const;

 private:
  std::string text_;
};

// "cuda:N"
std::string name_of(const DeviceInfo& device);

}  // namespace permuted
