// What the daemon asks of the machine, and tells it.
#pragma once

#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

// The least of the machine's memory and the limits of this process's control groups. `root` stands
// for "/".
Int memory_limit();

// Raises the limit on open files to the hard limit. Returns the new limit.
Int raise_descriptor_limit();

// Makes large buffers go back to the system when they are freed.
void return_large_buffers();

// Sends a state such as "READY=1" to systemd, if that started the daemon.
void notify_service_manager(std::string_view state);

}  // namespace permuted
