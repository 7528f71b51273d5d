#include "client/cuda/locks.hpp"

#include <pthread.h>

#include <memory>

#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace permuted {
namespace {

std::shared_mutex tables;
std::mutex loading;
int forks = 0;

// The threads that held the locks do not exist in the child, so the locks are constructed afresh
// instead of unlocked.
void renew_in_child() {
#if defined(__SANITIZE_THREAD__)  // TSan misses the constructor, and would think the lock held.
  __tsan_mutex_pre_unlock(&tables, 0);
  __tsan_mutex_post_unlock(&tables, 0);
#endif
  std::construct_at(&tables);
  std::construct_at(&loading);
  ++forks;
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { tables.lock(); }, [] { tables.unlock(); }, renew_in_child);

}  // namespace

std::shared_mutex& table_lock() { return tables; }
std::mutex& loading_lock() { return loading; }
int fork_depth() { return forks; }

}  // namespace permuted
