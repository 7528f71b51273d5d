// Which architectures can be served is NVRTC's to say.
#pragma once

#include <permuted/internal/messages.pb.h>

#include "core/base/architecture.hpp"

namespace permuted {

// Its own name, if NVRTC has it. A cubin also runs on later GPUs of its major version, so for a
// real GPU it may be an earlier name. Throws if there is none.
std::string name_to_compile_for(const Architecture& architecture,
                                const internal::CompilerLibrary& nvrtc, bool is_real_gpu);

// `arch` is as the driver reports it.
bool can_compile_for_gpu(std::string_view arch, const internal::CompilerLibrary& nvrtc);

}  // namespace permuted
