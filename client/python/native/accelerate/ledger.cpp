#include "ledger.hpp"

#include <pthread.h>

namespace permuted::python {
namespace {

// Past this many, the signatures that were called at most once go, or else all.
constexpr std::size_t kMaxDecisions = 4096;

std::mutex ledger_lock;

[[maybe_unused]] const int kForkGuard = pthread_atfork(
    [] { ledger_lock.lock(); }, [] { ledger_lock.unlock(); }, [] { ledger_lock.unlock(); });

}  // namespace

std::shared_ptr<Decision> Ledger::find(const std::string& signature) const {
  const std::lock_guard lock(ledger_lock);
  const auto found = decisions_.find(signature);
  return found == decisions_.end() ? nullptr : found->second;
}

std::shared_ptr<Decision> Ledger::add(const std::string& signature,
                                      const std::shared_ptr<Decision>& decision) {
  const std::lock_guard lock(ledger_lock);
  if (decisions_.size() >= kMaxDecisions) {
    ++sweeps_;
    std::erase_if(decisions_, [](const auto& entry) {
      return entry.second->calls_taken + entry.second->calls_too_early <= 1;
    });
    if (decisions_.size() > kMaxDecisions / 2) decisions_.clear();
  }
  decision->serial = ++last_serial_;
  return decisions_.try_emplace(signature, decision).first->second;
}

std::vector<std::shared_ptr<const Decision>> Ledger::decisions() const {
  const std::lock_guard lock(ledger_lock);
  std::vector<std::shared_ptr<const Decision>> all;
  all.reserve(decisions_.size());
  for (const auto& [signature, decision] : decisions_) all.push_back(decision);
  return all;
}

}  // namespace permuted::python
