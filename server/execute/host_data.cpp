#include "server/execute/host_data.hpp"

#include <cuda.h>

#include "client/wire.hpp"
#include "core/addresses.hpp"
#include "core/error.hpp"

namespace permuted {
namespace {

void check_offset(std::string_view field, std::uint64_t offset, const DType& dtype) {
  if (alignment_of(offset) < dtype.alignment) {
    reject("{}: {} must be a multiple of {} for {}", field, offset, dtype.alignment, dtype.name);
  }
}

void check_handle(std::string_view field, const std::string& handle) {
  if (handle.size() != CU_IPC_HANDLE_SIZE)
    reject("{}: it has {} bytes, but an IPC handle has {}", field, handle.size(),
           CU_IPC_HANDLE_SIZE);
}

void check_inline_size(std::string_view what, Int bytes, Int max_bytes) {
  if (bytes <= max_bytes) return;
  fail(Code::kResourceExhausted,
       "{} {} bytes, over the inline limit of {} (--max-inline); use CUDA IPC or GetKernel", what,
       bytes, max_bytes);
}

void check_inline(const Problem& problem, const v1::ExecuteRequest::Inline& data, Int max_bytes) {
  check_offset("inline_data.source_offset", data.source_offset(), problem.dtype);
  check_within_buffer("inline_data.source", problem.source.span, data.source_offset(),
                      data.source().size());
  check_same_span(problem);
  const auto operands = operands_of(problem);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string field = fmt::format("inline_data.{}", operands.at(i).name);
    check_within_buffer(field, {0, operands.at(i).bytes}, 0, operands_in(data).at(i)->size());
  }
  check_inline_size("inline_data.source: it has", std::ssize(data.source()), max_bytes);
  check_inline_size("the destination spans", problem.destination.span.bytes(), max_bytes);
}

void check_ipc(const Problem& problem, const v1::ExecuteRequest::Ipc& ipc) {
  check_handle("ipc.source.handle", ipc.source().handle());
  check_handle("ipc.destination.handle", ipc.destination().handle());
  if (!ipc.ready_event().empty()) check_handle("ipc.ready_event", ipc.ready_event());
  check_offset("ipc.source.offset", ipc.source().offset(), problem.dtype);
  check_offset("ipc.destination.offset", ipc.destination().offset(), problem.destination_dtype);
  const auto operands = operands_of(problem);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands.at(i).bytes > 0)
      check_handle(fmt::format("ipc.{}.handle", operands.at(i).name),
                   operands_in(ipc).at(i)->handle());
  }
}

}  // namespace

Problem prepare_execute(v1::ExecuteRequest& request, Int max_inline_bytes) {
  v1::Problem& message = *request.mutable_problem();
  message.clear_source_alignment();
  message.clear_destination_alignment();
  Problem problem = lower(from_wire(message));
  if (problem.stages.list_capacity > 0)
    reject("list_length: Execute moves one tensor; GetKernel gives a kernel for a list");
  if (problem.elements() == 0 && (request.has_ipc() || problem.destination.span.bytes() == 0))
    return problem;
  if (request.has_ipc()) {
    check_ipc(problem, request.ipc());
    message.set_source_alignment(problem.source.alignment =
                                     alignment_of(request.ipc().source().offset()));
    message.set_destination_alignment(problem.destination.alignment =
                                          alignment_of(request.ipc().destination().offset()));
  } else {
    check_inline(problem, request.inline_data(), max_inline_bytes);
  }
  return problem;
}

std::array<const std::string*, 4> operands_in(const v1::ExecuteRequest::Inline& data) {
  return {&data.scale(), &data.bias(), &data.source_pages(), &data.destination_pages()};
}

std::array<const v1::ExecuteRequest::IpcBuffer*, 4> operands_in(
    const v1::ExecuteRequest::Ipc& ipc) {
  return {&ipc.scale(), &ipc.bias(), &ipc.source_pages(), &ipc.destination_pages()};
}

Pointers inline_pointers(const Problem& problem, const v1::ExecuteRequest::Inline& data,
                         std::string& destination) {
  const Span& span = problem.destination.span;
  const char* source = data.source().data() + data.source_offset();
  problem.stages.in_place ? destination.assign(source + span.begin, span.bytes())
                          : destination.assign(span.bytes(), '\0');
  char* result = destination.data() - span.begin;
  return {result,
          problem.stages.in_place ? result : source,
          data.scale().data(),
          data.bias().data(),
          data.source_pages().data(),
          data.destination_pages().data()};
}

}  // namespace permuted
