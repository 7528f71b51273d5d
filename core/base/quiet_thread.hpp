#pragma once

#include <functional>

namespace permuted {

// A detached thread that takes no signal, so that the user's signals go only to the user's threads.
void start_quiet_thread(std::function<void()> work);

}  // namespace permuted
