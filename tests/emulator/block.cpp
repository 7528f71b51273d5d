#include "tests/emulator/block.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace permuted::emulator {
namespace {

namespace context = boost::context;

constexpr std::size_t kStackBytes = std::size_t{64} * 1024;

thread_local Block* running = nullptr;

}  // namespace

Block::Block(const Launch& launch)
    : launch_(launch),
      random_(launch.seed),
      stacks_(kStackBytes),
      fibers_(launch.block[0] * launch.block[1] * launch.block[2]),
      order_(fibers_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
}

Block& Block::current() { return *running; }

void Block::run(unsigned index) {
  running = this;
  index_ = index;
  is_stuck_ = false;
  has_exited_.assign(fibers_.size(), false);
  std::vector<void*> arguments = launch_.arguments;
  for (context::fiber& fiber : fibers_) {
    fiber = context::fiber(std::allocator_arg, stacks_, [&](context::fiber&& scheduler) {
      scheduler_ = std::move(scheduler);
      has_progressed_ = true;
      launch_.entry(arguments.data());
      has_exited_[thread_] = true;
      return std::move(scheduler_);
    });
  }
  while (run_round()) {
  }
}

bool Block::run_round() {
  std::ranges::shuffle(order_, random_);
  has_progressed_ = false;
  for (const unsigned index : order_) {
    thread_ = index;
    if (fibers_[index]) fibers_[index] = std::move(fibers_[index]).resume();
  }
  if (!has_progressed_) report(fmt::format("it waits for ever at {}", awaited_));
  is_stuck_ |= !has_progressed_;
  return std::ranges::count(has_exited_, false) > 0;
}

void Block::wait_until(std::string_view what, const std::function<bool()>& condition) {
  while (!is_stuck_ && !condition()) {
    awaited_ = what;
    scheduler_ = std::move(scheduler_).resume();
  }
  has_progressed_ = true;
}

void Block::report(const std::string& what) {
  if (!outcome.fault) outcome.fault = fmt::format("block {}, thread {}: {}", index_, thread_, what);
}

bool Block::allow(std::string_view access, const void* address, std::size_t bytes,
                  std::size_t alignment, std::span<const std::byte> range) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const std::uintptr_t offset = at - reinterpret_cast<std::uintptr_t>(range.data());
  const bool is_aligned = at % alignment == 0;
  if (is_aligned && offset <= range.size() && bytes <= range.size() - offset) return true;
  report(fmt::format("{} {} of {} bytes at {} in a range of {}",
                     is_aligned ? "outside" : "misaligned", access, bytes,
                     static_cast<std::int64_t>(offset), range.size()));
  return false;
}

}  // namespace permuted::emulator
