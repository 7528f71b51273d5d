#include "server/gpu/quantize_data.hpp"

#include "core/base/error.hpp"
#include "core/bind/addresses.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/gpu/gpu.hpp"

namespace permuted {
namespace {

std::uint64_t offset_of_part(const v1::ExecuteRequest& request, PartId id) {
  const auto found = request.part_offsets().find(std::string(kPartNames[id]));
  return found == request.part_offsets().end() ? request.inline_data().source_offset()
                                               : found->second;
}

bool is_read(const QuantizeProblem& problem, PartId id) {
  return problem.parts[id].view.has_memory() && !problem.is_written(id);
}

// Only the first part that is read may go without an offset of its own.
void check_read_parts(const QuantizeProblem& problem, const v1::ExecuteRequest& request) {
  for (const auto& [name, offset] : request.part_offsets()) {
    if (problem.is_written(part_named("part_offsets", name, problem)))
      reject("part_offsets: {} is written, so the reply says where it lies", name);
  }
  bool is_first = true;
  for (const PartId id : kPartIds) {
    if (!is_read(problem, id)) continue;
    const std::string name(kPartNames[id]);
    if (!std::exchange(is_first, false) && !request.part_offsets().contains(name))
      reject("part_offsets: {} is read, so it needs one", name);
    const View& view = problem.parts[id].view;
    check_offset("part_offsets." + name, offset_of_part(request, id), view.dtype);
    check_within_buffer("part_offsets." + name, view.span, offset_of_part(request, id),
                        request.inline_data().source().size());
  }
}

}  // namespace

Int lay_out_parts(const QuantizeProblem& problem, bool are_written, PartOffsets& offsets) {
  Int end = 0;
  for (const PartId id : kPartIds) {
    const Span& span = problem.parts[id].view.span;
    if (span.bytes() == 0 || problem.is_written(id) != are_written) continue;
    offsets[id] = round_up(end - span.begin, kFullAlignment);
    end = offsets[id] + span.end;
  }
  return end;
}

QuantizeProblem prepare_quantize(const v1::ExecuteRequest& request, Int max_inline_bytes) {
  if (request.has_problem()) reject("quantization: give either it or a problem, not both");
  if (request.has_ipc())
    reject("ipc: a quantization takes inline data; for GPU memory, use GetQuantizeKernel");
  for (const OperandRow& row : std::span(kOperands).subspan(kDestination)) {
    if (!bytes_in(request.inline_data(), row).empty())
      reject("inline_data.{}: a quantization reads all of its parts from the source", row.name);
  }
  QuantizeProblem problem = lower(request.quantization(), request.dequantizes());
  check_read_parts(problem, request);
  PartOffsets offsets;
  check_inline_size("inline_data.source: it has", std::ssize(request.inline_data().source()),
                    max_inline_bytes);
  check_inline_size("the destination spans", lay_out_parts(problem, true, offsets),
                    max_inline_bytes);
  return problem;
}

PartPointers inline_pointers(const QuantizeProblem& problem, const v1::ExecuteRequest& request,
                             std::string& destination) {
  PartOffsets offsets;
  destination.assign(lay_out_parts(problem, true, offsets), '\0');
  char* source = const_cast<char*>(request.inline_data().source().data());
  PartPointers pointers;
  for (const PartId id : kPartIds) {
    pointers[id] = is_read(problem, id) ? source + offset_of_part(request, id)
                                        : destination.data() + offsets[id];
  }
  return pointers;
}

void describe_parts(const QuantizeProblem& problem, v1::ExecuteResponse& response) {
  PartOffsets offsets;
  lay_out_parts(problem, true, offsets);
  for (const PartId id : kPartIds) {
    if (!problem.parts[id].exists() || !problem.is_written(id)) continue;
    (*response.add_parts() = to_wire(id, problem.parts[id])).set_offset(offsets[id]);
  }
}

void quantize_through_gpu(const QuantizeProblem& problem, const PartPointers& host,
                          const std::function<void(const PartPointers&)>& launch) {
  const auto bytes_of_part = [&](PartId id) {
    const Span& span = problem.parts[id].view.span;
    return std::span(static_cast<std::byte*>(host[id]) + span.begin, span.bytes());
  };
  PerPart<std::optional<DeviceBuffer>> buffers;
  PartOffsets starts;
  PartPointers device;
  for (const PartId id : kPartIds) {
    const Part& part = problem.parts[id];
    if (!part.view.has_memory()) continue;
    const Int origin = round_up(-part.view.span.begin, kFullAlignment);
    starts[id] = origin + part.view.span.begin;
    device[id] = as_pointer(buffers[id].emplace(origin + part.view.span.end).address() + origin);
    const bool has_gaps =
        part.view.span.bytes() > saturating_product(part.shape) * part.view.dtype.bytes;
    if (!problem.is_written(id) || has_gaps) buffers[id]->upload(starts[id], bytes_of_part(id));
  }
  launch(device);
  for (const PartId id : kPartIds) {
    if (buffers[id] && problem.is_written(id)) buffers[id]->download(starts[id], bytes_of_part(id));
  }
}

}  // namespace permuted
