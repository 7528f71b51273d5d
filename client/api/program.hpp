#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <permuted/program.hpp>

namespace permuted {

// Reads the files that the source includes from its include directories.
v1::CompileRequest compile_request(const ProgramSource& source);

}  // namespace permuted
