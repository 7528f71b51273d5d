#include "decisions.hpp"

#include <pthread.h>

namespace permuted::python {
namespace {

std::mutex decisions_lock;

[[maybe_unused]] const int kForkGuard =
    pthread_atfork([] { decisions_lock.lock(); }, [] { decisions_lock.unlock(); },
                   [] { decisions_lock.unlock(); });

}  // namespace

std::mutex& tables_lock() { return decisions_lock; }

std::shared_ptr<Decision> Decisions::find(const std::string& signature) const {
  const std::lock_guard lock(decisions_lock);
  return table_.find(signature);
}

std::shared_ptr<Decision> Decisions::add(std::string signature,
                                         const std::shared_ptr<Decision>& decision) {
  const std::lock_guard lock(decisions_lock);
  decision->serial = ++last_serial_;
  return table_.add(std::move(signature), decision);
}

std::vector<std::shared_ptr<Decision>> Decisions::all() const {
  const std::lock_guard lock(decisions_lock);
  return table_.all();
}

std::size_t Decisions::forgotten() const {
  const std::lock_guard lock(decisions_lock);
  return table_.forgotten();
}

std::shared_ptr<ResultLayouts> Decisions::layouts_for(const std::string& pattern) const {
  const std::lock_guard lock(decisions_lock);
  return layouts_.find(pattern);
}

void Decisions::add_layouts(std::string pattern, ResultLayouts layouts) {
  const auto shared = std::make_shared<ResultLayouts>(std::move(layouts));
  const std::lock_guard lock(decisions_lock);
  layouts_.add(std::move(pattern), shared);
}

}  // namespace permuted::python
