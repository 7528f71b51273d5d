#include "client/transfer/lanes.hpp"

#include <sys/mman.h>

#include <map>
#include <thread>

#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"
#include "core/lower/problem.hpp"

namespace permuted {

// The host's memory of one lane. It is our own, since a context frees what it has allocated when it
// is destroyed. It is never freed, and belongs to one thread at a time.
class PinnedPair {
 public:
  const Lane& in_current_context() {
    unsigned long long context = 0;  // NOLINT(google-runtime-int): the driver's type
    check(driver().cuCtxGetId(nullptr, &context), "use the GPU");
    auto found = lanes_.find(context);
    if (found == lanes_.end()) found = lanes_.emplace(context, make_lane()).first;
    return found->second;
  }

 private:
  static constexpr Int kBytes = 2 * kSlotBytes;

  void pin() {
    if (memory_ == nullptr) {
      void* mapped = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
      if (mapped == MAP_FAILED) fail(Code::kResourceExhausted, "there is no memory to pin");
      // After a fork, a write would otherwise go to a copy of the page that the GPU reads.
      madvise(mapped, kBytes, MADV_DONTFORK);
      memory_ = static_cast<std::byte*>(mapped);
    }
    const CUresult result =
        driver().cuMemHostRegister(memory_, kBytes, CU_MEMHOSTREGISTER_PORTABLE);
    if (result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) check(result, "pin host memory");
  }

  Lane make_lane() {
    const Driver& cuda = driver();
    pin();
    CUdeviceptr scratch = 0;
    check(cuda.cuMemAlloc(&scratch, kBytes), "allocate 2 MiB on the GPU");
    Lane lane{};
    for (Int offset = 0; Lane::Slot & slot : lane.slots) {
      slot = {memory_ + offset, static_cast<std::byte*>(as_pointer(scratch)) + offset, nullptr};
      check(cuda.cuEventCreate(&slot.is_free, CU_EVENT_DISABLE_TIMING), "create an event");
      offset += kSlotBytes;
    }
    return lane;
  }

  std::byte* memory_ = nullptr;
  std::map<std::uint64_t, Lane> lanes_;  // By the context's id, which is never used again.
};

namespace {

struct LanePool {
  std::vector<PinnedPair*> idle;
  Int made = 0;
  int fork_depth = 0;
};

// Guarded by table_lock(). A forked child has none of its parent's memory for lanes.
LanePool& lane_pool() {
  static auto* const kPool = new LanePool;
  if (kPool->fork_depth != fork_depth()) *kPool = {{}, 0, fork_depth()};
  return *kPool;
}

std::vector<PinnedPair*> take_pairs(Int wanted) {
  const std::lock_guard lock(table_lock());
  LanePool& pool = lane_pool();
  std::vector<PinnedPair*> pairs;
  for (; std::ssize(pairs) < wanted && !pool.idle.empty(); pool.idle.pop_back())
    pairs.push_back(pool.idle.back());
  for (; std::ssize(pairs) < wanted && pool.made < kMostLanes; ++pool.made)
    pairs.push_back(new PinnedPair);
  return pairs;
}

// The first are then the next to be taken.
void give_back(const std::vector<PinnedPair*>& pairs) {
  const std::lock_guard lock(table_lock());
  lane_pool().idle.insert(lane_pool().idle.end(), pairs.rbegin(), pairs.rend());
}

}  // namespace

LeasedLanes::LeasedLanes(Int wanted) {
  while ((pairs_ = take_pairs(std::min(wanted, kMostLanesOfCall))).empty())
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  try {
    for (PinnedPair* pair : pairs_) lanes_.push_back(&pair->in_current_context());
  } catch (const Error&) {
    if (!lanes_.empty()) return;
    give_back(pairs_);
    throw;
  }
}

LeasedLanes::~LeasedLanes() { give_back(pairs_); }

}  // namespace permuted
