// As requests.hpp, for the kernels that quantise.
#pragma once

#include "core/quantize/launches.hpp"
#include "jit/nvrtc/compilation.hpp"

namespace permuted {

// What a request comes to before anything is compiled.
struct QuantizeAnalysis {
  QuantizeProblem problem;
  Matrices matrices;
  Variant variant;
};

// It takes the parts' alignments from the problem.
QuantizeAnalysis analyse(QuantizeProblem problem);
QuantizeAnalysis analyse(const v1::GetQuantizeKernelRequest& request);

QuantizeProblem lower(const v1::Quantization& message, bool dequantizes);

// `problem` is the lowered `quantization`, with the alignments that the kernel may assume.
v1::GetQuantizeKernelRequest kernel_request(const Quantization& quantization,
                                            const QuantizeProblem& problem,
                                            const std::string& arch);

// Refuses a name that is not that of a part of this problem.
PartId part_named(std::string_view field, std::string_view name, const QuantizeProblem& problem);

v1::QuantizedPart to_wire(PartId id, const Part& part);

internal::Compilation compilation_of(const Variant& variant, const std::string& arch);

// All of an answer but its kernel.
v1::GetQuantizeKernelResponse start_quantize_response(const QuantizeAnalysis& analysis);

void finish_quantize_response(const v1::GetQuantizeKernelRequest& request,
                              const internal::Compilation& compilation, const std::string& key,
                              const internal::Compiled& compiled,
                              v1::GetQuantizeKernelResponse& response);

}  // namespace permuted
