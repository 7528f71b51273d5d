#include "server/gpu/round_trip.hpp"

namespace permuted {
namespace {

// Where the pointer lies in a buffer that holds this span.
Int origin_of(const Span& span) { return round_up(-span.begin, kFullAlignment); }

std::span<std::byte> host_bytes(const OperandRow& row, const Pointers& host, const Span& span) {
  return {static_cast<std::byte*>(const_cast<void*>(row.address_in(host))) + span.begin,
          static_cast<std::size_t>(span.bytes())};
}

}  // namespace

void copy_through_gpu(const Problem& problem, const Pointers& host, const Launcher& launch) {
  const Stages& stages = problem.stages;
  const bool overwrites_all = problem.destination().span.bytes() == problem.bytes() &&
                              !stages.has_pages && !stages.in_place &&
                              !stages.conversion.accumulates;
  PerOperand<std::optional<DeviceBuffer>> buffers;
  Pointers device;
  for (const OperandRow& row : kOperands) {
    const Span& span = problem.operands[row.id].span;
    if (span.bytes() == 0 || (stages.in_place && row.id == kSource)) continue;
    const DeviceBuffer& buffer = buffers[row.id].emplace(origin_of(span) + span.end);
    if (!row.is_written() || !overwrites_all)
      buffer.upload(origin_of(span) + span.begin, host_bytes(row, host, span));
    row.set_address(device, as_pointer(buffer.address() + origin_of(span)));
  }
  if (stages.in_place) device.source = device.destination;

  launch(device, nullptr);

  for (const OperandRow& row : kOperands) {
    const Span& span = problem.operands[row.id].span;
    if (row.is_written() && buffers[row.id])
      buffers[row.id]->download(origin_of(span) + span.begin, host_bytes(row, host, span));
  }
}

}  // namespace permuted
