// Reads requests for kernels and writes their answers, for the daemon and for Jit alike.
#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "jit/kernel_design.hpp"

namespace permuted {

// What a request comes to before any kernel is chosen.
struct Analysis {
  Work work;
  // These two are left empty if the work is.
  Form form{};
  KernelSpec spec{};
};

Analysis analyse(Work work, Tier tier, bool forces_strategy);
// It throws for a tier or a recipe version that cannot be served.
Analysis analyse(const v1::GetKernelRequest& request);
Analysis analyse(const v1::ExplainRequest& request);

// All of an answer that does not depend on a kernel, which for an empty tensor is the whole.
v1::GetKernelResponse start_kernel_response(const Work& work);
v1::ExplainResponse start_explanation(const Work& work, const Target& target);

void write_kernel(const KernelDesign& design, const internal::Compiled& compiled, bool with_cubin,
                  v1::Kernel& kernel);

// The rest of the answer, but for where the cubin was found.
void finish_kernel_response(const v1::GetKernelRequest& request, const Form& form,
                            const KernelDesign& design, const internal::Compiled& compiled,
                            v1::GetKernelResponse& response);

// Likewise, and also but for its key.
v1::CompileResponse compile_response(const v1::CompileRequest& request,
                                     const internal::Compiled& compiled, const std::string& arch);

}  // namespace permuted
