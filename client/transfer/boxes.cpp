// Each lane takes the next box. It gathers what the box reads into a slot, sends that, launches,
// and has what is written sent back. It scatters that once it needs the slot again.
#include <cstring>
#include <permuted/host.hpp>
#include <thread>

#include "client/cuda/built_in_kernel.hpp"
#include "client/transfer/transfer.hpp"
#include "core/base/error.hpp"
#include "core/cpu/boxes.hpp"
#include "core/cpu/workers.hpp"

namespace permuted {
namespace {

using Slot = Lane::Slot;

constexpr std::chrono::milliseconds kBetweenChecks{100};

// For a thread that may have no context.
class InContext {
 public:
  explicit InContext(CUcontext context) {
    check(driver().cuCtxPushCurrent(context), "make a context current");
  }
  ~InContext() {
    CUcontext context = nullptr;
    driver().cuCtxPopCurrent(&context);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  RelaxedCapture relaxed_;  // Another thread may be capturing.
};

bool lie_alike(const PerAxis<Int>& shape, const PerAxis<Int>& a, const PerAxis<Int>& b) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

CUdeviceptr on_gpu(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

class BoxMover {
 public:
  BoxMover(const Request& request, const Work& work, const Addresses& addresses, OperandSet staged,
           const Transfer& transfer)
      : request_(request),
        problem_(*work.problem()),
        addresses_(addresses),
        transfer_(transfer),
        cutting_(problem_, staged, transfer.slot_bytes),
        count_(cutting_.count() * problem_.values.pages.count * problem_.tensors) {
    for (const OperandRow& row : kPageIndexRows) {
      if (!work.view(row.id).has_memory() || staged[row.id]) continue;
      std::vector<std::byte>& indices = indices_.at(row.side);
      indices.resize(work.view(row.id).span.bytes());
      check(driver().cuMemcpyDtoHAsync(indices.data(), on_gpu(addresses[row.id]), indices.size(),
                                       transfer.queue.stream),
            "read the page indices");
      addresses_.set(row.id, indices.data());
    }
    synchronize(transfer.queue);
  }

  [[nodiscard]] Int count() const { return count_; }

  void run(const Lane& lane) {
    std::array<std::optional<Placed>, 2> in_flight;
    try {
      for (std::size_t turn = 0; in_flight[0] || in_flight[1] || next_ < count_; turn ^= 1) {
        if (in_flight[turn]) finish(*in_flight[turn], lane.slots[turn]);
        in_flight[turn] = take_box();
        if (in_flight[turn]) start(*in_flight[turn], lane.slots[turn]);
        check_for_interrupt();
      }
    } catch (...) {
      next_ = count_;
      driver().cuStreamSynchronize(transfer_.queue.stream);
      throw;
    }
  }

 private:
  struct Placed {
    CutBox box;
    Addresses addresses;  // Of its first element in each operand.
  };

  std::optional<Placed> take_box() {
    for (Int index = next_++; index < count_; index = next_++) {
      const auto bases =
          bases_of(problem_.stages, problem_.values, addresses_, index / cutting_.count());
      if (!bases) continue;
      Placed placed{cutting_.at(index % cutting_.count()), {}};
      for (OperandId id = 0; id < kStridedOperands; ++id) {
        // An input that nothing reads has no base.
        auto* base =
            (*bases)[id] != nullptr ? (*bases)[id] : static_cast<std::byte*>(addresses_[id]);
        if (problem_.operands[id].has_memory())
          placed.addresses.set(id, base + placed.box.offsets[id]);
      }
      return placed;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_plain_on_gpu() const {
    return problem_.stages.expression.empty() || cutting_.computes_on_host();
  }

  // Null unless the slot's bytes lie just as the other side's do, so that no kernel is needed.
  [[nodiscard]] void* direct_place(const Placed& placed) const {
    const InSlot& part = placed.box.staged[0];
    const OperandId other = part.id == kSource ? kDestination : kSource;
    return is_plain_on_gpu() && placed.box.staged.size() == 1 && part.id < kSides &&
                   part.shape == placed.box.shape &&
                   lie_alike(part.shape, part.strides, cutting_.strides()[other])
               ? placed.addresses[other]
               : nullptr;
  }

  void start(const Placed& placed, const Slot& slot) const {
    CUstream stream = transfer_.queue.stream;
    void* const direct = direct_place(placed);
    const auto far_end = [&](const InSlot& part) {
      return on_gpu(direct != nullptr ? direct : slot.scratch + part.position);
    };
    for (const InSlot& part : placed.box.staged) {
      if (part.id == kDestination && !problem_.stages.expression.reads(kDestination)) continue;
      std::byte* pinned = slot.pinned + part.position;
      move_on_host(part, {pinned, placed.addresses[part.id]}, kSource);
      check(driver().cuMemcpyHtoDAsync(far_end(part), pinned, part.bytes, stream),
            "copy to the GPU");
    }
    if (direct == nullptr) launch(placed, slot, stream);
    if (const InSlot* part = written_in(placed.box)) {
      check(driver().cuMemcpyDtoHAsync(slot.pinned + part->position, far_end(*part), part->bytes,
                                       stream),
            "copy from the GPU");
    }
    check(driver().cuEventRecord(slot.is_free, stream), "record an event");
  }

  void finish(const Placed& placed, const Slot& slot) const {
    check(driver().cuEventSynchronize(slot.is_free), "copy between the host and the GPU");
    if (const InSlot* part = written_in(placed.box))
      move_on_host(*part, {placed.addresses[kDestination], slot.pinned + part->position},
                   kDestination);
  }

  static const InSlot* written_in(const CutBox& box) {
    const auto found = std::ranges::find(box.staged, kDestination, &InSlot::id);
    return found == box.staged.end() ? nullptr : &*found;
  }

  // `users_side` is the side of this move that is the user's memory. The other is the slot.
  void move_on_host(const InSlot& part, const Addresses& addresses, OperandId users_side) const {
    OperandStrides strides{part.strides, part.strides};
    strides[users_side] = cutting_.strides()[part.id];
    if (cutting_.computes_on_host()) {
      Work(restricted(request_, part.shape, strides)).run_on_host(addresses, {}, 1);
    } else if (lie_alike(part.shape, strides[kSource], strides[kDestination])) {
      std::memcpy(addresses[kDestination], addresses[kSource], part.bytes);
    } else {
      Work(plain_move(part.dtype, part.shape, strides[kSource], strides[kDestination]))
          .run_on_host(addresses, {}, 1);
    }
  }

  void launch(const Placed& placed, const Slot& slot, CUstream stream) const {
    const CutBox& box = placed.box;
    OperandStrides strides = cutting_.strides();
    Addresses addresses = placed.addresses;
    for (const InSlot& part : box.staged) {
      strides[part.id] = part.strides;
      addresses.set(part.id, slot.scratch + part.position);
    }
    const DType& dtype =
        cutting_.computes_on_host() ? box.staged[0].dtype : problem_.source().dtype;
    const Request request =
        is_plain_on_gpu() ? plain_move(dtype, box.shape, strides[kSource], strides[kDestination])
                          : restricted(request_, box.shape, strides);
    transfer_.launch ? transfer_.launch(request, addresses, stream)
                     : launch_built_in(request, addresses, transfer_.queue.device, stream);
  }

  void check_for_interrupt() {
    if (!transfer_.while_waiting || std::this_thread::get_id() != caller_) return;
    const auto now = std::chrono::steady_clock::now();
    if (now - last_check_ < kBetweenChecks) return;
    last_check_ = now;
    transfer_.while_waiting();
  }

  const Request& request_;
  const Problem& problem_;
  Addresses addresses_;  // With page indices that the host can read.
  const Transfer& transfer_;
  Cutting cutting_;
  Int count_;
  std::array<std::vector<std::byte>, kSides> indices_;
  std::atomic<Int> next_ = 0;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
};

}  // namespace

// The stream's earlier work is done before a lane is taken, so that it holds up no other caller.
void run_in_boxes(const Request& request, const Work& work, const Addresses& addresses,
                  OperandSet staged, const Transfer& transfer) {
  const ContextScope scope(transfer.queue);
  const RelaxedCapture relaxed;
  CUcontext context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "use the GPU");
  BoxMover mover(request, work, addresses, staged, transfer);
  const int threads = transfer.threads > 0 ? transfer.threads : host_threads();
  const LeasedLanes leased(std::min<Int>(threads, mover.count()));
  const auto run_lane = [&](Int lane, Int /*end*/) {
    const InContext in_context(context);
    mover.run(*leased.lanes()[lane]);
  };
  in_parts(std::ssize(leased.lanes()), 1, run_lane, threads);
}

}  // namespace permuted
