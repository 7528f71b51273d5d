// The library's only two locks. A forked child finds both free, whatever the parent's other threads
// were doing.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace permuted {

// Guards the tables of kernels. A fork waits for it, so hold it only to look up or insert.
std::shared_mutex& table_lock();

// Lets one thread at a time load the driver or a cubin. It guards no data of ours, so a fork does
// not wait for it. It may be held while table_lock() is taken, never the other way round.
std::mutex& loading_lock();

// How many forks lie between the first process and this one. A child has none of our threads.
int fork_depth();

}  // namespace permuted
