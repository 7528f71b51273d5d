#pragma once

#include <map>

#include "trial.hpp"

namespace permuted::python {

// The trials of one accelerator. Their verdicts go to a file, so each runs once for a build of
// PyTorch. Safe from any thread.
class Trials {
 public:
  // `file` must be named after the builds of PyTorch and of this package. Empty means none.
  Trials(const Client* client, std::string file);

  // The trial for calls like this one. On the host it has run by then.
  std::shared_ptr<Trial> trial_for(const Call& call, const Views& results,
                                   const torch::Kernel& theirs);

  // Runs it if that now holds up nothing: it is ready, and a load would wait for no other stream.
  void advance(Trial& trial, const for_python::Queue& queue);
  // Runs all that have their kernels.
  void settle();

  // For tests on the host, where most arithmetic has other bits than on a GPU.
  void trust_all(bool trusts) { trusts_all_ = trusts; }
  [[nodiscard]] bool trusts_all() const { return trusts_all_; }

 private:
  using Key = std::pair<int, std::string>;  // With the device.

  void run(Trial& trial);

  const Client* client_;
  std::string file_;
  std::atomic<bool> trusts_all_ = false;
  std::map<std::string, Trial::Verdict> remembered_;
  std::map<Key, std::shared_ptr<Trial>> trials_;  // Guarded by tables_lock().
};

}  // namespace permuted::python
