// Builds a Compilation, and the options and headers that NVRTC gets for it. The cache key is made
// from the same options and headers.
#pragma once

#include <permuted/internal/messages.pb.h>

#include "jit/codegen/templates.hpp"
#include "jit/includes/includes.hpp"

namespace permuted {

// For a source that the code generator made.
internal::Compilation generated_compilation(std::string source, std::string arch);

// Checks a user's request, and adds the standard and the toolkit's headers that it includes.
// Blocks.
internal::Compilation users_compilation(
    const v1::CompileRequest& request, const std::string& arch,
    const internal::CompilerLibrary& nvrtc,
    std::chrono::milliseconds time_limit = std::chrono::minutes(1));

std::vector<std::string> options_of(const internal::Compilation& compilation);

// Each name and text ends in a NUL.
std::vector<SourceFile> headers_of(const internal::Compilation& compilation);

}  // namespace permuted
