#pragma once

#include <permuted/v1/kernel_service.pb.h>

namespace permuted {

// Lines for people.
std::string to_text(const v1::ExplainResponse& response);

}  // namespace permuted
