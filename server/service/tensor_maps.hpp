#pragma once

#include <permuted/v1/kernel_service.pb.h>

namespace permuted {

// PlanTensorMap. It is quick, and needs nothing of the daemon.
v1::PlanTensorMapResponse answer_tensor_map(const v1::PlanTensorMapRequest& request);

}  // namespace permuted
