#include "server/execute/round_trip.hpp"

#include <list>

#include "core/addresses.hpp"

namespace permuted {

void copy_through_gpu(const Problem& problem, const Pointers& host, const Launcher& launch) {
  std::list<DeviceBuffer> buffers;
  const auto place = [&](const void* pointer, const Span& span, bool is_read) {
    const Int origin = round_up(-span.begin, kFullAlignment);
    const DeviceBuffer& buffer = buffers.emplace_back(origin + span.end);
    if (is_read && span.bytes() > 0)
      buffer.upload(origin + span.begin,
                    std::span(static_cast<const std::byte*>(pointer) + span.begin, span.bytes()));
    return as_pointer(buffer.address() + origin);
  };
  const Span& to = problem.destination.span;
  const bool keeps_bytes =
      to.bytes() != problem.bytes() || problem.stages.has_pages || problem.stages.in_place;
  Pointers device{place(host.destination, to, keeps_bytes)};
  device.source =
      problem.stages.in_place ? device.destination : place(host.source, problem.source.span, true);
  for (const OperandFacts& operand : operands_of(problem)) {
    if (operand.bytes > 0)
      device.*operand.pointer = place(host.*operand.pointer, {0, operand.bytes}, true);
  }
  launch(device, nullptr);
  buffers.front().download(
      round_up(-to.begin, kFullAlignment) + to.begin,
      std::span(static_cast<std::byte*>(host.destination) + to.begin, to.bytes()));
}

}  // namespace permuted
