#include "tests/emulator/tma.hpp"

#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "core/tma/findings.hpp"
#include "core/tma/limits.hpp"
#include "tests/emulator/block.hpp"
#include "tests/emulator/runtime.hpp"

namespace permuted::emulator {
namespace {

constexpr Int kChunk = 16;

struct Copy {
  TensorMap map;
  std::byte* shared;
  std::array<Int, 5> at;
};

struct MBarrier {
  unsigned arrivals = 0;
  unsigned missing = 0;
  Int expected_bytes = 0;
  unsigned phase = 0;
  std::vector<Copy> loads;
};

struct TmaState {
  std::map<const void*, MBarrier> barriers;
  // For each thread, its groups of stores. The last is still open.
  std::map<unsigned, std::deque<std::vector<Copy>>> stores;
  std::map<const std::byte*, std::array<std::byte, kChunk>> loaded;  // What TMA itself put there.
  std::set<unsigned> fenced;  // The threads that have, since the last load landed.
};

thread_local TmaState tma_state;

// Calls visit(shared, global, bytes) for each chunk of the box. `bytes` of it lie in the tensor.
template <class Visit>
void for_each_chunk(const Copy& copy, Visit visit) {
  const TensorMap& map = copy.map;
  const Int row_bytes = map.box[0] * map.strides[0];
  const Int pitch = map.swizzle == 0 ? row_bytes : kChunk << map.swizzle;
  Int rows = 1;
  for (int axis = 1; axis < map.rank; ++axis) rows *= map.box.at(axis);
  for (Int row = 0; row < rows; ++row) {
    Int offset = 0;
    bool is_inside = true;
    for (Int axis = 1, rest = row; axis < map.rank; rest /= map.box.at(axis++)) {
      const Int index = copy.at.at(axis) + rest % map.box.at(axis);
      is_inside &= index >= 0 && index < map.dims.at(axis);
      offset += index * map.strides.at(axis);
    }
    for (Int byte = 0; byte < row_bytes; byte += kChunk) {
      // The swizzle follows the absolute address.
      std::byte* shared = copy.shared + row * pitch + byte;
      const auto address = static_cast<Int>(reinterpret_cast<std::uintptr_t>(shared));
      shared += (address ^ (address / 128 % (1 << map.swizzle) * kChunk)) - address;
      const Int column = copy.at[0] * map.strides[0] + byte;
      const Int left = is_inside && column >= 0 ? map.dims[0] * map.strides[0] - column : 0;
      visit(shared, map.address + offset + column, std::clamp<Int>(left, 0, kChunk));
    }
  }
}

void land(const Copy& copy, MBarrier& barrier) {
  Block& block = Block::current();
  for_each_chunk(copy, [&](std::byte* shared, const std::byte* global, Int bytes) {
    // All ones is a NaN in every floating type, although not the one that a GPU writes.
    std::memset(shared, copy.map.fills_nan ? 0xFF : 0, kChunk);
    if (bytes > 0 && block.allow("TMA read", global, bytes, kChunk, block.launch().readable))
      std::memcpy(shared, global, bytes);
    std::memcpy(tma_state.loaded[shared].data(), shared, kChunk);
    barrier.expected_bytes -= kChunk;
  });
  tma_state.fenced.clear();
}

void drain(const Copy& copy) {
  for_each_chunk(copy, [](const std::byte* shared, std::byte* global, Int bytes) {
    // A row that ends inside a chunk gets all of that chunk.
    if (bytes > 0) write_global(reinterpret_cast<unsigned char*>(global), shared, kChunk);
  });
}

// Writes to shared memory cannot be seen here, so if there were any, all threads must have fenced.
void check_fence(const Copy& copy) {
  if (tma_state.fenced.size() == Block::current().threads()) return;
  for_each_chunk(copy, [](const std::byte* shared, std::byte*, Int) {
    const auto loaded = tma_state.loaded.find(shared);
    if (loaded == tma_state.loaded.end() || std::memcmp(loaded->second.data(), shared, kChunk) != 0)
      Block::current().report("a TMA store of what threads wrote, before all of them have fenced");
  });
}

std::optional<Copy> start(const void* shared, const void* map, const int* at, unsigned rank) {
  Copy copy{
      *static_cast<const TensorMap*>(map), static_cast<std::byte*>(const_cast<void*>(shared)), {}};
  std::copy_n(at, rank, copy.at.begin());
  const char* fault = rank != copy.map.rank ? "a TMA copy of another rank than its map"
                      : reinterpret_cast<std::uintptr_t>(shared) % 128 != 0
                          ? "a TMA box that is not aligned to 128 bytes"
                      : at[0] * copy.map.strides[0] % kChunk != 0
                          ? "an illegal instruction: a TMA box starts inside a chunk"
                          : nullptr;
  if (fault == nullptr) return copy;
  Block::current().report(fault);
  return std::nullopt;
}

MBarrier& barrier_at(const void* address) {
  if (!tma_state.barriers.contains(address))
    Block::current().report("an mbarrier that is not initialised");
  return tma_state.barriers[address];
}

void end_phase_if_complete(MBarrier& barrier) {
  if (barrier.missing > 0 || barrier.expected_bytes != 0) return;
  barrier.missing = barrier.arrivals;
  ++barrier.phase;
}

std::deque<std::vector<Copy>>& own_stores() {
  return tma_state.stores.try_emplace(Block::current().thread(), 1).first->second;
}

}  // namespace

TensorMap encode(const TensorMapArguments& arguments) {
  tma::reject_if_any(check_tensor_map(arguments));
  TensorMap map{.address = static_cast<std::byte*>(const_cast<void*>(arguments.address)),
                .strides = {tma::bits_of(arguments.data_type) / 8},
                .rank = static_cast<std::uint8_t>(arguments.dims.size()),
                .swizzle = static_cast<std::uint8_t>(arguments.swizzle),
                .fills_nan = arguments.oob_fill == tma::kFillNan};
  std::ranges::copy(arguments.dims, map.dims.begin());
  std::ranges::copy(arguments.strides, map.strides.begin() + 1);
  std::ranges::copy(arguments.box, map.box.begin());
  return map;
}

void finish_tma(Block& block) {
  for (const auto& [address, barrier] : tma_state.barriers) {
    if (!barrier.loads.empty()) block.report("the block ended before a TMA load had landed");
  }
  for (const auto& [thread, groups] : tma_state.stores) {
    if (groups.size() > 1 || !groups[0].empty())
      block.report("the block ended before a TMA store had left");
  }
  tma_state = {};
}

void async_fence() { tma_state.fenced.insert(Block::current().thread()); }

void mbarrier_init(void* barrier, unsigned arrivals) {
  std::memset(barrier, 0, sizeof(std::uint64_t));
  tma_state.barriers[barrier] = {.arrivals = arrivals, .missing = arrivals};
}

void mbarrier_arrive(void* barrier, unsigned expected_bytes) {
  MBarrier& own = barrier_at(barrier);
  own.expected_bytes += expected_bytes;
  --own.missing;
  end_phase_if_complete(own);
}

void mbarrier_wait(void* barrier, unsigned parity) {
  MBarrier& own = barrier_at(barrier);
  Block::current().wait_until("an mbarrier", [&] {
    if (own.phase % 2 == parity && !own.loads.empty()) {
      for (const Copy& copy : std::exchange(own.loads, {})) land(copy, own);
      end_phase_if_complete(own);
    }
    return own.phase % 2 != parity;
  });
}

void tensor_load(void* shared, const void* map, void* barrier, const int* at, unsigned rank) {
  if (const std::optional<Copy> copy = start(shared, map, at, rank))
    barrier_at(barrier).loads.push_back(*copy);
}

void tensor_store(const void* map, const void* shared, const int* at, unsigned rank) {
  if (*std::min_element(at, at + rank) < 0)
    return Block::current().report("a TMA store at a negative coordinate");
  if (const std::optional<Copy> copy = start(shared, map, at, rank)) {
    check_fence(*copy);
    own_stores().back().push_back(*copy);
  }
}

void bulk_commit() { own_stores().emplace_back(); }

void bulk_wait(unsigned pending) {
  for (auto& groups = own_stores(); groups.size() > pending + 1; groups.pop_front())
    std::ranges::for_each(groups.front(), drain);
}

}  // namespace permuted::emulator
