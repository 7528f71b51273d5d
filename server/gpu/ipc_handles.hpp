#pragma once

#include <chrono>
#include <map>

#include "server/gpu/gpu.hpp"

namespace permuted {

// What this process has opened of its callers' memory and events. One handle has one address, so
// overlap within an allocation is seen.
class IpcHandles {
 public:
  using Clock = std::chrono::steady_clock;
  // An open handle keeps the caller's memory from being freed, so none stays longer.
  static constexpr std::chrono::seconds kKeptTime{2};

  // `field` names the handle in errors. The main process has checked its size.
  const DeviceBuffer& memory(std::string_view field, const std::string& handle);
  CUevent event(const std::string& handle);

  void close_unused_since(Clock::time_point time);
  void close_all() { close_unused_since(Clock::time_point::max()); }
  [[nodiscard]] bool empty() const { return memory_.empty() && events_.empty(); }

 private:
  template <class Owner>
  struct Entry {
    Owner owner;
    Clock::time_point last_use;
  };

  std::map<std::string, Entry<std::unique_ptr<DeviceBuffer>>> memory_;
  std::map<std::string, Entry<Owned<CUevent>>> events_;
};

}  // namespace permuted
