// Checks and times kernels on the current GPU, for `bench` and Tune.
#pragma once

#include <functional>
#include <optional>

#include "core/lower/problem.hpp"
#include "server/gpu/gpu.hpp"

namespace permuted {

// Problems up to this size would sit in the L2 cache and their time would be mostly launch
// overhead. They are timed in a CUDA graph that rotates through many pairs of buffers.
constexpr Int kGraphTimedBytes = 16 * kMiB;

// Half of what a problem must read and write. A broadcast source is read only once.
Int copy_equivalent_bytes(const Problem& problem);

class Testbed {
 public:
  // The GPU memory that load() takes.
  static Int bytes_needed(const Problem& problem);

  // Sets up random data, at pointers that are no better aligned than the problem promises. Memory
  // is kept from one problem to the next.
  void load(const Problem& problem);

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
  static Int rotations(const Problem& problem);

  [[nodiscard]] Pointers pointers(Int rotation) const;
  void fill_source(Int bytes);
  void compute_expected();
  double time_rotating(const std::function<void(Int rotation)>& enqueue, int bursts);

  Problem problem_;
  Placement source_at_;
  Placement destination_at_;
  Owned<CUstream> stream_ = make_stream();
  std::optional<DeviceBuffer> source_;
  std::optional<DeviceBuffer> destination_;
  PerOperand<std::optional<DeviceBuffer>> operands_;  // For kStageRows.
  std::vector<std::byte> expected_;
  bool has_expected_ = false;
  std::vector<std::byte> staging_;
};

}  // namespace permuted
