#pragma once

#include <atomic>
#include <forward_list>

#include "client/cuda/loaded_kernel.hpp"
#include "client/cuda/locks.hpp"

namespace permuted {

// One request's launches, for each of the kernels that it has had. Safe from any thread.
class Bindings {
 public:
  // It calls `make_form` only if this kernel was not the last to be added.
  template <class MakeForm>
  const Launches& launches_for(const LoadedKernel& kernel, const MakeForm& make_form) {
    const Bound* latest = latest_;
    return latest != nullptr && latest->kernel == &kernel ? latest->launches
                                                          : add(kernel, make_form());
  }

  const Launches& add(const LoadedKernel& kernel, const Form& form) {
    std::forward_list<Bound> added;
    const Bound& bound = added.emplace_front(kernel, form);
    const std::lock_guard lock(table_lock());
    all_.splice_after(all_.before_begin(), added);
    latest_ = &bound;
    return bound.launches;
  }

 private:
  struct Bound {
    Bound(const LoadedKernel& own, const Form& form) : kernel(&own), launches(own.bind(form)) {}
    const LoadedKernel* kernel;
    Launches launches;
  };

  // Another thread may still be using an earlier one. Guarded by table_lock().
  std::forward_list<Bound> all_;
  std::atomic<const Bound*> latest_ = nullptr;
};

}  // namespace permuted
