// One launch as plain data, for clients that do not bind problems themselves.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/work/work.hpp"

namespace permuted {

// For a Problem's launch, whose pointers are all arguments of their own. Those of an
// Evaluation's arrays go by their names.
v1::Launch to_wire(const Launch& launch, const Evaluation& evaluation = {});

// Adds the passes and their pointers.
void write_passes(const Work& work, const KernelConfig& config, const Launches& launches,
                  v1::GetQuantizeKernelResponse& response);

// Lists the parts that are written, at these offsets.
void write_parts(const QuantizeProblem& problem, const PerOperand<Int>& offsets,
                 google::protobuf::RepeatedPtrField<v1::QuantizedPart>& parts);

v1::TensorMapArguments to_wire(const TensorMapArguments& arguments);
TensorMapArguments from_wire(const v1::TensorMapArguments& message);

}  // namespace permuted
