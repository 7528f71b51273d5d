#include "client/locks.hpp"

#include <pthread.h>

#include <memory>

namespace permuted {
namespace {

std::shared_mutex tables;
std::mutex loading;

// Their owners do not exist in the child, so they are made anew and not unlocked.
void renew_in_child() {
  std::construct_at(&tables);
  std::construct_at(&loading);
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { tables.lock(); }, [] { tables.unlock(); }, renew_in_child);

}  // namespace

std::shared_mutex& table_lock() { return tables; }
std::mutex& loading_lock() { return loading; }

}  // namespace permuted
