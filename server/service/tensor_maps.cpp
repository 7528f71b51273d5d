#include "server/service/tensor_maps.hpp"

#include "core/base/error.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/lists.hpp"

namespace permuted {
namespace {

TensorDescriptor from_wire(const v1::PlanTensorMapRequest::TensorDescriptor& message) {
  TensorDescriptor descriptor{
      .base = as_pointer(message.base()),
      .shape = {message.shape().begin(), message.shape().end()},
      .strides = {message.strides().begin(), message.strides().end()},
      .block_shape = {message.block_shape().begin(), message.block_shape().end()},
      .dtype = message.dtype()};
  if (!message.padding().empty()) descriptor.padding = message.padding();
  if (message.has_swizzle_bytes()) descriptor.swizzle_bytes = message.swizzle_bytes();
  return descriptor;
}

void write_plan(const TensorMapPlan& plan, v1::PlanTensorMapResponse& response) {
  *response.mutable_arguments() = to_wire(plan.arguments);
  response.set_swizzle_bytes(plan.swizzle_bytes);
  assign(response.mutable_boxes(), plan.boxes);
  if (plan.shared_layout) response.set_shared_layout(to_string(*plan.shared_layout));
  response.set_shared_bytes(plan.shared_bytes);
  response.set_shared_alignment(plan.shared_alignment);
  response.set_source(plan.source);
  assign(response.mutable_warnings(), plan.warnings);
}

template <class Form>
v1::PlanTensorMapResponse answer(const Form& form, const v1::PlanTensorMapRequest& request) {
  const std::string arch = request.arch().empty() ? "sm_90" : request.arch();
  v1::PlanTensorMapResponse response;
  for (const BrokenRule& broken : check_tensor_map(form, arch)) {
    v1::PlanTensorMapResponse::BrokenRule& message = *response.add_broken_rules();
    message.set_rule(broken.rule);
    message.set_message(broken.message);
    message.set_fix(broken.fix);
  }
  if (response.broken_rules().empty())
    write_plan(plan_tensor_map(form, arch, request.name().empty() ? "block" : request.name()),
               response);
  return response;
}

}  // namespace

v1::PlanTensorMapResponse answer_tensor_map(const v1::PlanTensorMapRequest& request) {
  if (request.has_tensor()) return answer(from_wire(request.tensor()), request);
  if (request.has_arguments()) return answer(from_wire(request.arguments()), request);
  reject("tensor: give it, or the driver's arguments");
}

}  // namespace permuted
