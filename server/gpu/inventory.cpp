#include "server/gpu/inventory.hpp"

#include "core/base/architecture.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "jit/nvrtc/search.hpp"
#include "proto/wire/card.hpp"
#include "server/gpu/device_name.hpp"

namespace permuted {
namespace {

// Empty if there is none.
std::string mismatch_of(const v1::GetStatusResponse::Device& device, Compilers compilers) {
  try {
    parse_architecture(device.arch());
  } catch (const Error& error) {
    return fmt::format("{} cannot be used: {}", device.name(), error.what());
  }
  try {
    if (!compilers.empty())
      name_to_compile_for(parse_architecture(device.arch()), compiler_for(device.arch(), compilers),
                          true);
    return "";
  } catch (const Error& error) {
    return fmt::format("NVRTC cannot compile for {}, which is {} ({})", device.name(),
                       device.arch(), error.what());
  }
}

}  // namespace

internal::Inventory take_inventory() {
  internal::Inventory inventory;
  try {
    inventory.set_driver_version(driver().version);
  } catch (const Error& error) {
    inventory.set_why_none(as_utf8(error.what()));
    return inventory;
  }
  for (const DeviceInfo& info : list_devices()) {
    v1::GetStatusResponse::Device& device = *inventory.add_devices();
    device.set_name(name_of(info));
    device.set_model(info.model);
    device.set_uuid(info.uuid);
    device.set_arch(info.arch);
    device.set_memory_bytes(info.memory_bytes);
    *device.mutable_card() = to_wire(info.card);
  }
  if (inventory.devices().empty()) inventory.set_why_none("the driver shows no GPU");
  return inventory;
}

void write_health(const internal::Inventory& inventory, Compilers compilers,
                  v1::GetStatusResponse& status) {
  *status.mutable_devices() = inventory.devices();
  status.set_device_fault(inventory.why_none());
  const std::string first_arch = inventory.devices().empty() ? "" : inventory.devices(0).arch();
  const internal::CompilerLibrary* nvrtc =
      compilers.empty() ? nullptr : &compiler_for(first_arch, compilers);
  if (nvrtc != nullptr) status.set_nvrtc(nvrtc->description());
  if (inventory.driver_version() == 0) return;
  status.set_driver(cuda_version_text(inventory.driver_version()));
  const int driver_major = inventory.driver_version() / 1000;
  if (nvrtc != nullptr && nvrtc->major_version() > driver_major) {
    status.add_mismatches(
        fmt::format("the driver supports CUDA {}, so it cannot load what NVRTC {} compiles. {}",
                    status.driver(), nvrtc->major_version(), how_to_get_nvrtc(driver_major)));
  }
  for (const v1::GetStatusResponse::Device& device : inventory.devices()) {
    if (std::string mismatch = mismatch_of(device, compilers); !mismatch.empty())
      status.add_mismatches(std::move(mismatch));
  }
}

}  // namespace permuted
