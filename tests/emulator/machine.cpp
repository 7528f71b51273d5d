// Launches, indices, barriers, lanes and plain memory.
#include "tests/emulator/machine.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tests/emulator/block.hpp"
#include "tests/emulator/runtime.hpp"
#include "tests/emulator/tma.hpp"

namespace permuted::emulator {
namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kAsyncCopyBytes = 16;
constexpr std::align_val_t kSharedAlignment{1024};

struct AsyncCopy {
  unsigned char* shared;
  std::array<unsigned char, kAsyncCopyBytes> data;
};

struct Thread {
  std::vector<AsyncCopy> copies;
  unsigned exchanges = 0;
  // By the parity of the exchange: no lane can be two ahead of one that has still to read.
  std::array<unsigned long long, 2> offered{};
};

struct BlockState {
  unsigned char* shared = nullptr;
  std::vector<Thread> threads;
  unsigned barrier_arrivals = 0;
};

thread_local BlockState state;

Thread& own_thread() { return state.threads[Block::current().thread()]; }

unsigned digit_of(unsigned flat, const Triple& extents, unsigned dimension) {
  for (unsigned i = 0; i < dimension; ++i) flat /= extents.at(i);
  return flat % extents.at(dimension);
}

}  // namespace

Outcome run(const Launch& launch) {
  Block block(launch);
  // Exactly as large as asked, so that AddressSanitizer guards it.
  const auto release = [](void* memory) { operator delete(memory, kSharedAlignment); };
  const std::unique_ptr<unsigned char, decltype(release)> shared(
      static_cast<unsigned char*>(operator new(launch.shared_bytes, kSharedAlignment)));
  const std::size_t all = std::size_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  for (std::size_t i = 0; i < (launch.sample.empty() ? all : launch.sample.size()); ++i) {
    for (std::size_t byte = 0; byte < launch.shared_bytes; ++byte)
      shared.get()[byte] = static_cast<unsigned char>(byte * (2 * (launch.seed + i) + 1));
    state = {shared.get(), std::vector<Thread>(block.threads())};
    block.run(launch.sample.empty() ? i : launch.sample[i]);
    finish_tma(block);
  }
  return block.outcome;
}

unsigned block_size(unsigned dimension) { return Block::current().launch().block.at(dimension); }
unsigned grid_size(unsigned dimension) { return Block::current().launch().grid.at(dimension); }
unsigned lane_index() { return Block::current().thread() % kLanes; }

unsigned thread_index(unsigned dimension) {
  return digit_of(Block::current().thread(), Block::current().launch().block, dimension);
}
unsigned block_index(unsigned dimension) {
  return digit_of(Block::current().index(), Block::current().launch().grid, dimension);
}

void block_barrier() {
  Block& block = Block::current();
  const unsigned all = (state.barrier_arrivals++ / block.threads() + 1) * block.threads();
  block.wait_until("a barrier that only some threads reach",
                   [all] { return state.barrier_arrivals >= all; });
}

void exchange_in_warp(unsigned long long value, unsigned long long (&values)[kLanes]) {
  Block& block = Block::current();
  const unsigned first = block.thread() - lane_index();
  const unsigned lanes = std::min(kLanes, block.threads() - first);
  const unsigned turn = ++own_thread().exchanges;
  own_thread().offered.at(turn % 2) = value;
  const auto takes_part = [&](unsigned lane) {
    return lane < lanes && state.threads[first + lane].exchanges >= turn;
  };
  unsigned lane = 0;
  block.wait_until("a warp operation that only some lanes reach", [&] {
    while (lane < lanes && (takes_part(lane) || block.has_exited(first + lane))) ++lane;
    return lane == lanes;
  });
  for (lane = 0; lane < kLanes; ++lane)
    values[lane] = takes_part(lane) ? state.threads[first + lane].offered.at(turn % 2) : 0;
}

void yield() {
  Block::current().wait_until(
      "a fence", [has_waited = false]() mutable { return std::exchange(has_waited, true); });
}

unsigned char* shared_memory() { return state.shared; }

void read_global(void* value, const unsigned char* address, unsigned bytes) {
  Block& block = Block::current();
  if (block.allow("read", address, bytes, bytes, block.launch().readable))
    std::memcpy(value, address, bytes);
}

void read_input(void* value, const unsigned char* address, unsigned bytes) {
  Block& block = Block::current();
  std::span<const std::byte> bounds;
  for (const std::span<const std::byte> input : block.launch().inputs) {
    const auto* byte = reinterpret_cast<const std::byte*>(address);
    if (byte >= input.data() && byte < input.data() + input.size()) bounds = input;
  }
  if (block.allow("read of an input", address, bytes, bytes, bounds))
    std::memcpy(value, address, bytes);
}

void read_written(void* value, const unsigned char* address, unsigned bytes) {
  Block& block = Block::current();
  if (block.allow("read", address, bytes, bytes, block.launch().writable))
    std::memcpy(value, address, bytes);
}

void write_global(unsigned char* address, const void* value, unsigned bytes) {
  Block& block = Block::current();
  if (block.allow("write", address, bytes, bytes, block.launch().writable))
    std::memcpy(address, value, bytes);
  block.outcome.bytes_written += bytes;
}

void start_async_copy(unsigned char* shared, const unsigned char* global) {
  Block& block = Block::current();
  const std::span memory(reinterpret_cast<std::byte*>(state.shared), block.launch().shared_bytes);
  if (!block.allow("copy to shared memory", shared, kAsyncCopyBytes, kAsyncCopyBytes, memory))
    return;
  AsyncCopy& copy = own_thread().copies.emplace_back(AsyncCopy{shared, {}});
  read_global(copy.data.data(), global, kAsyncCopyBytes);
}

void finish_async_copies() {
  for (const AsyncCopy& copy : std::exchange(own_thread().copies, {}))
    std::memcpy(copy.shared, copy.data.data(), kAsyncCopyBytes);
}

}  // namespace permuted::emulator
