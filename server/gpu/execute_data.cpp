#include "server/gpu/execute_data.hpp"

#include <cuda.h>

#include "core/base/error.hpp"
#include "core/bind/addresses.hpp"
#include "proto/wire/problem.hpp"
#include "proto/wire/reflection.hpp"

namespace permuted {
namespace {

void check_handle(std::string_view field, const std::string& handle) {
  if (handle.size() != CU_IPC_HANDLE_SIZE)
    reject("{}: it has {} bytes, but an IPC handle has {}", field, handle.size(),
           CU_IPC_HANDLE_SIZE);
}

void check_inline(const Problem& problem, const v1::ExecuteRequest::Inline& data, Int max_bytes) {
  check_offset("inline_data.source_offset", data.source_offset(), problem.source().dtype);
  check_within_buffer("inline_data.source", problem.source().span, data.source_offset(),
                      data.source().size());
  check_same_span(problem);
  for (const OperandRow& row : kStageRows) {
    check_within_buffer(fmt::format("inline_data.{}", row.name), problem.operands[row.id].span, 0,
                        bytes_in(data, row).size());
  }
  const Int given = std::ssize(data.destination());
  if (given > 0 && problem.stages.in_place)
    reject("inline_data.destination: in place, it is the source");
  if ((given > 0 || problem.stages.conversion.accumulates) &&
      given != problem.destination().span.bytes()) {
    reject("inline_data.destination: it has {} bytes, but the destination spans {}", given,
           problem.destination().span.bytes());
  }
  check_inline_size("inline_data.source: it has", std::ssize(data.source()), max_bytes);
  check_inline_size("the destination spans", problem.destination().span.bytes(), max_bytes);
}

void check_ipc(const Problem& problem, const v1::ExecuteRequest::Ipc& ipc) {
  for (const OperandRow& row : kOperands) {
    const View& view = problem.operands[row.id];
    if (row.role != Role::kSide && !view.has_memory()) continue;
    const v1::ExecuteRequest::IpcBuffer& buffer = buffer_in(ipc, row);
    check_handle(fmt::format("ipc.{}.handle", row.name), buffer.handle());
    check_offset(fmt::format("ipc.{}.offset", row.name), buffer.offset(), view.dtype);
  }
  if (!ipc.ready_event().empty()) check_handle("ipc.ready_event", ipc.ready_event());
}

}  // namespace

void check_offset(std::string_view field, std::uint64_t offset, const DType& dtype) {
  if (alignment_of(offset) < dtype.alignment) {
    reject("{}: {} must be a multiple of {} for {}", field, offset, dtype.alignment, dtype.name);
  }
}

void check_inline_size(std::string_view what, Int bytes, Int max_bytes) {
  if (bytes <= max_bytes) return;
  fail(Code::kResourceExhausted,
       "{} {} bytes, over the inline limit of {} (--max-inline); use CUDA IPC or GetKernel, or for "
       "a quantization GetQuantizeKernel",
       what, bytes, max_bytes);
}

Problem prepare_execute(v1::ExecuteRequest& request, Int max_inline_bytes) {
  if (request.dequantizes() || !request.part_offsets().empty())
    reject("quantization: it is missing, but dequantizes or part_offsets is set");
  v1::Problem& message = *request.mutable_problem();
  message.clear_source_alignment();
  message.clear_destination_alignment();
  Problem problem = lower(from_wire(message));
  if (problem.stages.list_capacity > 0)
    reject("list_length: Execute moves one tensor; GetKernel gives a kernel for a list");
  if (problem.elements() == 0 && (request.has_ipc() || problem.destination().span.bytes() == 0))
    return problem;
  if (request.has_ipc()) {
    check_ipc(problem, request.ipc());
    message.set_source_alignment(problem.source().alignment =
                                     alignment_of(request.ipc().source().offset()));
    message.set_destination_alignment(problem.destination().alignment =
                                          alignment_of(request.ipc().destination().offset()));
  } else {
    check_inline(problem, request.inline_data(), max_inline_bytes);
  }
  return problem;
}

const std::string& bytes_in(const v1::ExecuteRequest::Inline& data, const OperandRow& row) {
  // The scratch string is used only for kinds of field that our schema does not have.
  return v1::ExecuteRequest::Inline::GetReflection()->GetStringReference(
      data, field_named(*data.GetDescriptor(), row.name), nullptr);
}

void set_bytes_in(v1::ExecuteRequest::Inline& data, const OperandRow& row, std::string bytes) {
  v1::ExecuteRequest::Inline::GetReflection()->SetString(
      &data, field_named(*data.GetDescriptor(), row.name), std::move(bytes));
}

const v1::ExecuteRequest::IpcBuffer& buffer_in(const v1::ExecuteRequest::Ipc& ipc,
                                               const OperandRow& row) {
  return static_cast<const v1::ExecuteRequest::IpcBuffer&>(
      v1::ExecuteRequest::Ipc::GetReflection()->GetMessage(
          ipc, field_named(*ipc.GetDescriptor(), row.name)));
}

Pointers inline_pointers(const Problem& problem, const v1::ExecuteRequest::Inline& data,
                         std::string& destination) {
  const Span& span = problem.destination().span;
  const char* source = data.source().data() + data.source_offset();
  problem.stages.in_place ? destination.assign(source + span.begin, span.bytes())
                          : destination.assign(data.destination());
  destination.resize(span.bytes());
  char* result = destination.data() - span.begin;
  Pointers pointers{.destination = result, .source = problem.stages.in_place ? result : source};
  for (const OperandRow& row : kStageRows) row.set_address(pointers, bytes_in(data, row).data());
  return pointers;
}

}  // namespace permuted
