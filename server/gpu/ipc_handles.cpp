#include "server/gpu/ipc_handles.hpp"

#include <cstring>

#include "core/base/error.hpp"

namespace permuted {
namespace {

template <class Handle>
Handle as_handle(const std::string& bytes) {
  Handle handle{};
  std::memcpy(&handle, bytes.data(), std::min(sizeof handle, bytes.size()));
  return handle;
}

template <class Entries, class Open>
auto* use_entry(Entries& entries, const std::string& handle, const Open& open) {
  auto found = entries.find(handle);
  if (found == entries.end())
    found = entries.emplace(handle, typename Entries::mapped_type{open(), {}}).first;
  found->second.last_use = IpcHandles::Clock::now();
  return found->second.owner.get();
}

}  // namespace

const DeviceBuffer& IpcHandles::memory(std::string_view field, const std::string& handle) {
  return *use_entry(memory_, handle, [&] {
    try {
      return std::make_unique<DeviceBuffer>(as_handle<CUipcMemHandle>(handle));
    } catch (const Error& error) {
      reject("{}.handle: {}; it must be a live allocation of another process on this device", field,
             error.what());
    }
  });
}

CUevent IpcHandles::event(const std::string& handle) {
  return use_entry(events_, handle, [&] {
    CUevent event = nullptr;
    if (driver().cuIpcOpenEventHandle(&event, as_handle<CUipcEventHandle>(handle)) != CUDA_SUCCESS)
      reject("ipc.ready_event: it cannot be opened; it must be a live interprocess event");
    return Owned<CUevent>(event, driver().cuEventDestroy);
  });
}

void IpcHandles::close_unused_since(Clock::time_point time) {
  const auto is_unused = [time](const auto& item) { return item.second.last_use <= time; };
  std::erase_if(memory_, is_unused);
  std::erase_if(events_, is_unused);
}

}  // namespace permuted
