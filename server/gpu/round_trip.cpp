#include "server/gpu/round_trip.hpp"

namespace permuted {

void run_through_gpu(const Work& work, const Addresses& host, const Launcher& launch) {
  // Where the lowest byte lies in its buffer.
  const auto start_of = [&](OperandId id) {
    const Int begin = work.view(id).span.begin;
    return round_up(-begin, kFullAlignment) + begin;
  };
  PerOperand<std::optional<DeviceBuffer>> buffers;
  Addresses device;
  for (const OperandId id : work.operands()) {
    if (work.is_in_place() && id == kSource) continue;
    const Span& span = work.view(id).span;
    const DeviceBuffer& buffer = buffers[id].emplace(start_of(id) + span.bytes());
    if (!work.overwrites(id)) buffer.upload(start_of(id), work.bytes_at(id, host));
    device.set(id, as_pointer(buffer.address() + start_of(id) - span.begin));
  }
  if (work.is_in_place()) device.set(kSource, device[kDestination]);

  launch(device, nullptr);

  for (const OperandId id : work.operands()) {
    if (work.view(id).is_written) buffers[id]->download(start_of(id), work.bytes_at(id, host));
  }
}

}  // namespace permuted
