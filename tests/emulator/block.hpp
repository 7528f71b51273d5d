// The block that is running: what the parts of the emulator share.
#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <functional>
#include <random>

#include "tests/emulator/machine.hpp"

namespace permuted::emulator {

class Block {
 public:
  explicit Block(const Launch& launch);

  // The one whose kernel is calling.
  static Block& current();

  void run(unsigned index);

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] unsigned index() const { return index_; }
  [[nodiscard]] unsigned thread() const { return thread_; }
  [[nodiscard]] unsigned threads() const { return fibers_.size(); }
  [[nodiscard]] bool has_exited(unsigned thread) const { return has_exited_[thread]; }

  // Lets others run until it holds. If no thread can go on, that is a fault, and all waits end.
  void wait_until(std::string_view what, const std::function<bool()>& condition);

  // Nothing may throw inside a fiber, so faults are kept for later.
  void report(const std::string& what);

  // Reports an access that is misaligned, or not within the range.
  bool allow(std::string_view access, const void* address, std::size_t bytes, std::size_t alignment,
             std::span<const std::byte> range);

  Outcome outcome;

 private:
  // Returns whether any thread has more to do.
  bool run_round();

  const Launch& launch_;
  std::mt19937 random_;
  boost::context::pooled_fixedsize_stack stacks_;
  std::vector<boost::context::fiber> fibers_;
  std::vector<bool> has_exited_;
  std::vector<unsigned> order_;
  boost::context::fiber scheduler_;
  unsigned index_ = 0;
  unsigned thread_ = 0;
  bool has_progressed_ = false;
  bool is_stuck_ = false;
  std::string_view awaited_;
};

}  // namespace permuted::emulator
