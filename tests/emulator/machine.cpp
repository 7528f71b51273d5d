#include "tests/emulator/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>

#include "tests/emulator/runtime.hpp"

namespace permuted::emulator {
namespace {

namespace context = boost::context;

constexpr std::size_t kStackBytes = std::size_t{64} * 1024;
constexpr unsigned kAsyncCopyBytes = 16;

struct AsyncCopy {
  unsigned char* shared;
  std::array<unsigned char, kAsyncCopyBytes> data;
};

struct Thread {
  context::fiber fiber;
  std::vector<AsyncCopy> copies;
};

class Machine {
 public:
  explicit Machine(const Launch& launch)
      : launch_(launch),
        random_(launch.seed),
        threads_(launch.threads),
        order_(launch.threads),
        shared_(launch.shared_bytes) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  void run_block(unsigned index) {
    block = index;
    const auto noise = static_cast<unsigned char>(random_() | 1U);
    for (std::size_t i = 0; i < shared_.size(); ++i)
      shared_[i] = static_cast<unsigned char>(i * noise);
    std::vector<void*> arguments = launch_.arguments;
    for (Thread& each : threads_) {
      each.copies.clear();
      each.fiber = context::fiber(std::allocator_arg, stacks_, [&](context::fiber&& scheduler) {
        scheduler_ = std::move(scheduler);
        launch_.entry(arguments.data());
        return std::move(scheduler_);
      });
    }
    while (run_to_barrier()) {
    }
  }

  void wait_at_barrier() { scheduler_ = std::move(scheduler_).resume(); }
  unsigned char* shared() { return shared_.data(); }
  std::vector<AsyncCopy>& copies() { return threads_[thread].copies; }

  bool allow(std::string_view access, const void* address, unsigned bytes,
             std::span<const std::byte> range) {
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    const auto offset =
        static_cast<std::int64_t>(at - reinterpret_cast<std::uintptr_t>(range.data()));
    if (at % bytes == 0 && offset >= 0 && offset + bytes <= std::ssize(range)) return true;
    report(fmt::format("{} {} of {} bytes at {} in a range of {}",
                       at % bytes == 0 ? "outside" : "misaligned", access, bytes, offset,
                       range.size()));
    return false;
  }
  [[nodiscard]] const Launch& launch() const { return launch_; }

  unsigned block = 0;
  unsigned thread = 0;
  Outcome outcome;

 private:
  // Returns whether any thread has more to do.
  bool run_to_barrier() {
    std::ranges::shuffle(order_, random_);
    unsigned waiting = 0;
    for (const unsigned index : order_) {
      thread = index;
      context::fiber& fiber = threads_[index].fiber;
      if (fiber) fiber = std::move(fiber).resume();
      if (fiber) ++waiting;
    }
    if (waiting != 0 && waiting != launch_.threads)
      report("a barrier that only some threads reach");
    return waiting != 0;
  }

  // Nothing may throw inside a fiber, so faults are kept for later.
  void report(const std::string& what) {
    if (!outcome.fault) outcome.fault = fmt::format("block {}, thread {}: {}", block, thread, what);
  }

  const Launch& launch_;
  std::mt19937 random_;
  context::pooled_fixedsize_stack stacks_{kStackBytes};
  std::vector<Thread> threads_;
  std::vector<unsigned> order_;
  std::vector<unsigned char> shared_;  // Exactly as large as asked, so AddressSanitizer guards it.
  context::fiber scheduler_;
};

thread_local Machine* current = nullptr;

}  // namespace

Outcome run(const Launch& launch) {
  Machine machine(launch);
  current = &machine;
  for (const unsigned block : launch.blocks) machine.run_block(block);
  current = nullptr;
  return machine.outcome;
}

unsigned thread_index(unsigned dimension) { return dimension == 0 ? current->thread : 0; }
unsigned block_index(unsigned dimension) { return dimension == 0 ? current->block : 0; }
void block_barrier() { current->wait_at_barrier(); }
unsigned char* shared_memory() { return current->shared(); }

void read_global(void* value, const unsigned char* address, unsigned bytes) {
  if (current->allow("read", address, bytes, current->launch().readable))
    std::memcpy(value, address, bytes);
}

void write_global(unsigned char* address, const void* value, unsigned bytes) {
  if (current->allow("write", address, bytes, current->launch().writable))
    std::memcpy(address, value, bytes);
  current->outcome.bytes_written += bytes;
}

void start_async_copy(unsigned char* shared, const unsigned char* global) {
  const std::span memory(reinterpret_cast<std::byte*>(current->shared()),
                         current->launch().shared_bytes);
  if (!current->allow("copy to shared memory", shared, kAsyncCopyBytes, memory)) return;
  AsyncCopy& copy = current->copies().emplace_back(AsyncCopy{shared, {}});
  read_global(copy.data.data(), global, kAsyncCopyBytes);
}

void finish_async_copies() {
  for (const AsyncCopy& copy : current->copies())
    std::memcpy(copy.shared, copy.data.data(), kAsyncCopyBytes);
  current->copies().clear();
}

}  // namespace permuted::emulator
