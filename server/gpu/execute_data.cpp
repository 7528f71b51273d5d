#include "server/gpu/execute_data.hpp"

#include <cuda.h>

#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"
#include "proto/wire/problem.hpp"
#include "proto/wire/reflection.hpp"

namespace permuted {
namespace {

void check_handle(std::string_view field, const std::string& handle) {
  if (handle.size() != CU_IPC_HANDLE_SIZE)
    reject("{}: it has {} bytes, but an IPC handle has {}", field, handle.size(),
           CU_IPC_HANDLE_SIZE);
}

void check_offset(std::string_view field, std::uint64_t offset, const DType& dtype) {
  if (alignment_of(offset) < dtype.alignment) {
    reject("{}: {} must be a multiple of {} for {}", field, offset, dtype.alignment, dtype.name);
  }
}

void check_inline_size(std::string_view what, Int bytes, Int max_bytes) {
  if (bytes <= max_bytes) return;
  fail(Code::kResourceExhausted,
       "{} {} bytes, over the inline limit of {} (--max-inline); use CUDA IPC, or get the kernel",
       what, bytes, max_bytes);
}

using Inline = v1::ExecuteRequest::Inline;

const std::string& bytes_in(const Inline& data, std::string_view name) {
  // The scratch string is used only for kinds of field that our schema does not have.
  return Inline::GetReflection()->GetStringReference(data, field_named(*Inline::descriptor(), name),
                                                     nullptr);
}

// Where an operand that is read lies in an inline request.
struct InlinePlace {
  std::string field;
  std::string offset_field;
  const std::string& bytes;
  std::uint64_t offset;
};

InlinePlace place_in(const v1::ExecuteRequest& request, const View& view) {
  const Inline& data = request.inline_data();
  if (request.has_problem()) {
    return {"inline_data." + view.name, "inline_data.source_offset", bytes_in(data, view.name),
            view.name == "source" ? data.source_offset() : 0};
  }
  const auto found = request.part_offsets().find(view.name);
  const std::string field = "part_offsets." + view.name;
  return {field, field, data.source(),
          found == request.part_offsets().end() ? data.source_offset() : found->second};
}

// Only the first part that is read may go without an offset of its own.
void check_part_offsets(const Work& work, const v1::ExecuteRequest& request) {
  for (const OperandRow& row : kStageRows) {
    if (!bytes_in(request.inline_data(), row.name).empty())
      reject("inline_data.{}: this request reads all of its parts from the source", row.name);
  }
  for (const auto& [name, offset] : request.part_offsets()) {
    if (work.view(work.operand_named("part_offsets", name)).is_written)
      reject("part_offsets: {} is written, so the reply says where it lies", name);
  }
  bool is_first = true;
  for (const OperandId id : work.operands()) {
    const View& view = work.view(id);
    if (!view.is_written && !std::exchange(is_first, false) &&
        !request.part_offsets().contains(view.name))
      reject("part_offsets: {} is read, so it needs one", view.name);
  }
}

void check_inline(const Work& work, const v1::ExecuteRequest& request, Int max_bytes) {
  if (!request.has_problem()) check_part_offsets(work, request);
  for (const OperandId id : work.operands()) {
    const View& view = work.view(id);
    if (view.is_written) continue;
    const InlinePlace place = place_in(request, view);
    check_offset(place.offset_field, place.offset, view.dtype);
    check_within_buffer(place.field, view.span, place.offset, place.bytes.size());
  }
  const Problem* problem = work.problem();
  if (problem != nullptr) check_same_span(*problem);
  const Int given = std::ssize(request.inline_data().destination());
  const Int written = lay_out(work, true).bytes;
  if (given > 0 && work.is_in_place())
    reject("inline_data.destination: in place, it is the source");
  const bool is_read = problem != nullptr && problem->stages.expression.reads(kDestination);
  if ((given > 0 || is_read) && given != written)
    reject("inline_data.destination: it has {} bytes, but the destination spans {}", given,
           written);
  check_inline_size("inline_data.source: it has", std::ssize(request.inline_data().source()),
                    max_bytes);
  check_inline_size("the destination spans", written, max_bytes);
}

// An allocation's base is fully aligned, so the offsets give the alignments.
void check_ipc(Work& work, const v1::ExecuteRequest& request) {
  if (!request.part_offsets().empty()) reject("part_offsets: they go only with inline data");
  for (const auto& [name, buffer] : request.ipc().parts())
    std::ignore = work.operand_named("ipc.parts", name);
  Addresses offsets;
  for (const OperandId id : work.operands()) {
    const auto [field, buffer] = buffer_in(request, work.view(id));
    check_handle(field + ".handle", buffer.handle());
    check_offset(field + ".offset", buffer.offset(), work.view(id).dtype);
    offsets.set(id, as_pointer(buffer.offset()));
  }
  work.take_alignment(offsets);
  if (!request.ipc().ready_event().empty())
    check_handle("ipc.ready_event", request.ipc().ready_event());
}

}  // namespace

Placement lay_out(const Work& work, bool are_written) {
  Placement placement;
  for (const OperandId id : work.operands()) {
    const View& view = work.view(id);
    if (view.is_written != are_written) continue;
    placement.offsets[id] = round_up(placement.bytes, kFullAlignment) - view.span.begin;
    placement.bytes = placement.offsets[id] + view.span.end;
  }
  return placement;
}

Work prepare_execute(const v1::ExecuteRequest& request, Int max_inline_bytes) {
  Work work(without_alignments(request_in(request)));
  if (request.has_problem() && !request.part_offsets().empty())
    reject("part_offsets: they go only with a quantization or an evaluation");
  if (request.problem().list_length() > 0)
    reject("list_length: Execute moves one tensor; GetKernel gives a kernel for a list");
  if (work.is_empty() && (request.has_ipc() || lay_out(work, true).bytes == 0)) return work;
  request.has_ipc() ? check_ipc(work, request) : check_inline(work, request, max_inline_bytes);
  return work;
}

NamedBuffer buffer_in(const v1::ExecuteRequest& request, const View& view) {
  using Ipc = v1::ExecuteRequest::Ipc;
  const Ipc& ipc = request.ipc();
  if (request.has_problem()) {
    return {"ipc." + view.name,
            static_cast<const v1::ExecuteRequest::IpcBuffer&>(
                Ipc::GetReflection()->GetMessage(ipc, field_named(*Ipc::descriptor(), view.name)))};
  }
  const auto found = ipc.parts().find(view.name);
  if (found == ipc.parts().end()) reject("ipc.parts: {} is missing", view.name);
  return {"ipc.parts." + view.name, found->second};
}

Addresses inline_addresses(const Work& work, const v1::ExecuteRequest& request,
                           std::string& destination) {
  const Placement written = lay_out(work, true);
  destination.assign(request.inline_data().destination());
  destination.resize(written.bytes);
  Addresses addresses;
  for (const OperandId id : work.operands()) {
    if (work.view(id).is_written) {
      addresses.set(id, destination.data() + written.offsets[id]);
    } else {
      const InlinePlace place = place_in(request, work.view(id));
      addresses.set(id, place.bytes.data() + place.offset);
    }
  }
  if (work.is_in_place()) {
    std::ranges::copy(work.bytes_at(kSource, addresses),
                      reinterpret_cast<std::byte*>(destination.data()));
    addresses.set(kSource, addresses[kDestination]);
  }
  return addresses;
}

void put_inline(const Work& work, const Addresses& addresses, v1::ExecuteRequest& request) {
  Inline& data = *request.mutable_inline_data();
  const Placement read = lay_out(work, false);
  for (const OperandId id : work.operands()) {
    const View& view = work.view(id);
    if (view.is_written) continue;
    const std::span<std::byte> span = work.bytes_at(id, addresses);
    const std::string_view bytes(reinterpret_cast<const char*>(span.data()), span.size());
    if (request.has_problem()) {
      Inline::GetReflection()->SetString(&data, field_named(*Inline::descriptor(), view.name),
                                         std::string(bytes));
      if (id == kSource) data.set_source_offset(-view.span.begin);
    } else {
      data.mutable_source()->resize(read.offsets[id] + view.span.begin);
      data.mutable_source()->append(bytes);
      (*request.mutable_part_offsets())[view.name] = read.offsets[id];
    }
  }
}

}  // namespace permuted
