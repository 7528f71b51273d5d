#include "tests/support/execute.hpp"

#include <cstring>

#include "proto/wire/problem.hpp"
#include "tests/support/cases/problems.hpp"

namespace permuted::test {

std::string fault_of_inline_execute(const Channel& channel, const Permutation& permutation,
                                    const std::string& device) {
  Buffers buffers(permutation, Buffers::Gaps::kZero);
  v1::ExecuteRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.set_device(device);
  request.mutable_inline_data()->set_source(buffers.source_view().data(),
                                            buffers.source_view().size());
  request.mutable_inline_data()->set_source_offset(buffers.source() - buffers.source_view().data());
  const v1::ExecuteResponse response = channel.execute(request);

  const std::span<std::byte> view = buffers.destination_view();
  if (response.device() != device) return "it ran on " + response.device();
  if (response.destination().size() != view.size()) return "the reply has the wrong size";
  if (view.data() + response.destination_offset() != buffers.destination())
    return "the reply has the wrong offset";
  std::memcpy(view.data(), response.destination().data(), view.size());
  return buffers.mismatch();
}

}  // namespace permuted::test
