#pragma once

#include <functional>

namespace permuted {

// The right to run the compiler in a user's process, for as long as this lives. Only a few threads
// have one at a time, and the process neither forks nor exits under them.
class CompileTurn {
 public:
  // It calls `while_waiting`, if there is one, before it starts and about ten times a second.
  explicit CompileTurn(const std::function<void()>& while_waiting);
  ~CompileTurn();
  CompileTurn(const CompileTurn&) = delete;
  CompileTurn& operator=(const CompileTurn&) = delete;

  // Call it before any turn is taken, and from the main thread if that calls us at all.
  static void guard_exit();
};

}  // namespace permuted
