#include "server/execute/host_data.hpp"

#include "client/wire.hpp"
#include "core/error.hpp"
#include "core/host_copy.hpp"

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

void check_inline(const Problem& problem, const v1::ExecuteRequest::Inline& data) {
  check_offset("inline_data.source_offset", data.source_offset(), problem.dtype);
  check_within_buffer("inline_data.source", problem.source.span, data.source_offset(),
                      data.source().size());
  if (problem.destination.span.bytes() > kMaxInlineBytes) {
    fail(Code::kResourceExhausted,
         "the destination spans {} bytes, over the inline limit of {}; use CUDA IPC or GetKernel",
         problem.destination.span.bytes(), kMaxInlineBytes);
  }
}

void check_ipc(const Problem& problem, const v1::ExecuteRequest::Ipc& ipc) {
  check_handle("ipc.source.handle", ipc.source().handle());
  check_handle("ipc.destination.handle", ipc.destination().handle());
  if (!ipc.ready_event().empty()) check_handle("ipc.ready_event", ipc.ready_event());
  check_offset("ipc.source.offset", ipc.source().offset(), problem.dtype);
  check_offset("ipc.destination.offset", ipc.destination().offset(), problem.dtype);
}

}  // namespace

Problem prepare_execute(v1::ExecuteRequest& request) {
  v1::Problem& message = *request.mutable_problem();
  message.clear_source_alignment();
  message.clear_destination_alignment();
  Problem problem = lower(from_wire(message));
  if (problem.elements() == 0) return problem;
  if (request.has_ipc()) {
    check_ipc(problem, request.ipc());
    message.set_source_alignment(problem.source.alignment =
                                     alignment_of(request.ipc().source().offset()));
    message.set_destination_alignment(problem.destination.alignment =
                                          alignment_of(request.ipc().destination().offset()));
  } else {
    check_inline(problem, request.inline_data());
  }
  return problem;
}

std::string execute_on_cpu(const Problem& problem, const v1::ExecuteRequest::Inline& data) {
  std::string destination(problem.destination.span.bytes(), '\0');
  host_copy(problem, destination.data() - problem.destination.span.begin,
            data.source().data() + data.source_offset());
  return destination;
}

void copy_through_gpu(const Problem& problem, void* destination, const void* source,
                      const Launcher& launch) {
  const Span& from = problem.source.span;
  const Span& to = problem.destination.span;
  const Int source_origin = round_up(-from.begin, kFullAlignment);
  const Int destination_origin = round_up(-to.begin, kFullAlignment);
  const DeviceBuffer input(source_origin + from.end);
  const DeviceBuffer output(destination_origin + to.end);
  input.upload(source_origin + from.begin,
               std::span(static_cast<const std::byte*>(source) + from.begin, from.bytes()));
  if (to.bytes() != problem.bytes())
    check(driver().cuMemsetD8Async(output.address(), 0, output.bytes(), nullptr),
          "clear the destination");
  launch(output.address() + destination_origin, input.address() + source_origin, nullptr);
  output.download(destination_origin + to.begin,
                  std::span(static_cast<std::byte*>(destination) + to.begin, to.bytes()));
}

}  // namespace permuted
