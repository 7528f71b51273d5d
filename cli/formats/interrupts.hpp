#pragma once

#include <filesystem>
#include <functional>

namespace permuted {

// While this lives, a signal that ends the program, such as Ctrl-C, first removes the temporary
// files. There may be one at a time.
class InterruptGuard {
 public:
  InterruptGuard();
  ~InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;

  // The path must outlive the guard.
  void remove_at_interrupt(const std::filesystem::path& temporary);

  // A signal that comes during the step acts after it.
  static void without_interrupts(const std::function<void()>& step);

 private:
  std::size_t temporaries_ = 0;
};

}  // namespace permuted
