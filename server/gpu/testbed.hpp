// Checks and times kernels on the current GPU, for `bench` and Tune. Launches are replayed from a
// CUDA graph, which rotates through enough pairs of buffers that none stays in the L2 cache.
#pragma once

#include <functional>
#include <optional>

#include "core/lower/problem.hpp"
#include "server/gpu/gpu.hpp"

namespace permuted {

// Half of what a problem must read and write. A broadcast input is read only once.
Int copy_equivalent_bytes(const Problem& problem);

class Testbed {
 public:
  // The least GPU memory that load() takes.
  static Int bytes_needed(const Problem& problem);

  // Sets up random data, at pointers that are no better aligned than the problem promises. Memory
  // is kept from one problem to the next. With little `room`, it rotates through less.
  void load(const Problem& problem, Int room = kMaxSpanBytes);

  // Runs it once, and compares every byte of the destination, its gaps and the margins around it
  // with what the host makes of it. Empty if all agree.
  std::string fault_of(const Launcher& launch);

  // Seconds for one launch: the median of `bursts` timings of several launches each.
  double time(const Launcher& launch, int bursts = 5);
  // The same for a device-to-device copy of copy_equivalent_bytes().
  double time_copy(int bursts = 5);

 private:
  // A view's place in a buffer: margin, view, margin, and then the same again for each rotation.
  struct Placement {
    Int origin = 0;
    Int pitch = 0;
  };
  static Placement place(const View& view);
  static Int rotations(const Problem& problem, Int room);

  [[nodiscard]] Addresses addresses(Int rotation) const;
  void load_further(OperandId id);
  void fill_source(Int bytes);
  void compute_expected();
  double time_rotating(const std::function<void(Int rotation)>& enqueue, int bursts);

  Problem problem_;
  Int rotations_ = 1;
  Placement source_at_;
  Placement destination_at_;
  Owned<CUstream> stream_ = make_stream();
  std::optional<DeviceBuffer> source_;
  Format numbers_ = numbers::kNone;  // What it holds, as source_numbers() says.
  std::optional<DeviceBuffer> destination_;
  // For the operands other than the sides.
  PerOperand<std::optional<DeviceBuffer>> operands_;
  PerOperand<Placement> operands_at_;
  std::vector<std::byte> expected_;
  bool has_expected_ = false;
  std::vector<std::byte> staging_;
};

}  // namespace permuted
