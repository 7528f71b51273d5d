#include "server/execute/device_name.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace permuted {

DeviceName::DeviceName(std::string_view text)
    : text_(text.empty()     ? "auto"
            : text == "cuda" ? "cuda:0"
                             : text) {
  constexpr std::string_view kCuda = "cuda:";
  const bool is_ordinal = text_.starts_with(kCuda) && text_ != kCuda &&
                          text_.find_first_not_of("0123456789", kCuda.size()) == std::string::npos;
  if (!is_auto() && !is_cpu() && !is_ordinal && !text_.starts_with("GPU-")) {
    reject("device: {} is not auto, cpu, cuda:N or a UUID that starts with GPU-", in_quotes(text));
  }
}

std::optional<DeviceInfo> DeviceName::pick(std::span<const DeviceInfo> devices,
                                           std::string_view why_none) const {
  if (is_cpu() || (is_auto() && devices.empty())) return std::nullopt;
  const auto device = std::ranges::find_if(devices, [&](const DeviceInfo& each) {
    return is_auto() || text_ == each.uuid || text_ == name_of(each);
  });
  if (device != devices.end()) return *device;
  fail(Code::kFailedPrecondition, "device: there is no {}: {}", in_quotes(text_),
       devices.empty() ? std::string(why_none)
                       : fmt::format("the GPUs are cuda:0 to {}", name_of(devices.back())));
}

std::string name_of(const DeviceInfo& device) { return fmt::format("cuda:{}", device.ordinal); }

v1::GetStatusResponse::Device to_wire(const DeviceInfo& device) {
  v1::GetStatusResponse::Device message;
  message.set_name(name_of(device));
  message.set_model(device.model);
  message.set_uuid(device.uuid);
  message.set_arch(device.arch);
  message.set_memory_bytes(device.memory_bytes);
  return message;
}

}  // namespace permuted
