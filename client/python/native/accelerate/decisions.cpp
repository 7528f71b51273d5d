#include "decisions.hpp"

#include <pthread.h>

namespace permuted::python {
namespace {

std::mutex decisions_lock;

[[maybe_unused]] const int kForkGuard =
    pthread_atfork([] { decisions_lock.lock(); }, [] { decisions_lock.unlock(); },
                   [] { decisions_lock.unlock(); });

}  // namespace

std::shared_ptr<Decision> Decisions::find(const std::string& signature) const {
  const std::lock_guard lock(decisions_lock);
  return table_.find(signature);
}

std::shared_ptr<Decision> Decisions::add(const std::string& signature,
                                         const std::shared_ptr<Decision>& decision) {
  const std::lock_guard lock(decisions_lock);
  decision->serial = ++last_serial_;
  return table_.add(signature, decision);
}

std::vector<std::shared_ptr<Decision>> Decisions::all() const {
  const std::lock_guard lock(decisions_lock);
  return table_.all();
}

std::size_t Decisions::sweeps() const {
  const std::lock_guard lock(decisions_lock);
  return table_.sweeps();
}

}  // namespace permuted::python
