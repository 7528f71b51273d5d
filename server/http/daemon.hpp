#pragma once

#include "server/service/settings.hpp"

namespace permuted {

// The main process. Throws if it cannot start. Otherwise it serves until it is stopped, signalled
// or idle, and then ends the process. A daemon that detaches returns once its child listens.
void run_daemon(DaemonSettings settings);

}  // namespace permuted
