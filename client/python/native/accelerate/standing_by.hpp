#pragma once

#include <utility>

namespace permuted::python {

// While one is on, this thread's calls go straight to PyTorch. That is for a trial, and for a call
// that we will soon take whole: those that it makes on the way need no kernels and no tally.
class StandingBy {
 public:
  explicit StandingBy(bool is_on) : before_(std::exchange(is_on_, is_on)) {}
  ~StandingBy() { is_on_ = before_; }
  StandingBy(const StandingBy&) = delete;
  StandingBy& operator=(const StandingBy&) = delete;

  static bool is_on() { return is_on_; }

 private:
  static inline thread_local bool is_on_ = false;  // NOLINT(readability-identifier-naming)
  bool before_;
};

}  // namespace permuted::python
