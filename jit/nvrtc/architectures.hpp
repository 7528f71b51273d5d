// Which architectures can be served is NVRTC's to say.
#pragma once

#include <permuted/internal/messages.pb.h>

#include <span>

#include "core/base/architecture.hpp"

namespace permuted {

// The NVRTCs of a machine, the preferred one first. No one of them knows both Volta and Blackwell.
using Compilers = std::span<const internal::CompilerLibrary>;

// The first of those that come nearest to the architecture. `arch` may be any text, and there must
// be a compiler.
const internal::CompilerLibrary& compiler_for(std::string_view arch, Compilers compilers);

// Its own name, if NVRTC has it. For a real GPU it may be an earlier name, whose cubins run there.
// Throws if there is none.
std::string name_to_compile_for(const Architecture& architecture,
                                const internal::CompilerLibrary& nvrtc, bool is_real_gpu);

// `arch` is as the driver reports it.
bool can_compile_for_gpu(std::string_view arch, const internal::CompilerLibrary& nvrtc);

}  // namespace permuted
