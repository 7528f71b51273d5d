#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include <functional>
#include <permuted/program.hpp>

namespace permuted {

// Reads the files that the source includes from its include directories, and tells `on_read` of
// each.
v1::CompileRequest compile_request(const ProgramSource& source,
                                   std::function<void(const std::string& path)> on_read = {});

}  // namespace permuted
