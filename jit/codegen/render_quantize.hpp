#pragma once

#include <string>

#include "core/quantize/launches.hpp"

namespace permuted {

// The CUDA source of a Variant: its constants, and an entry for each of its passes.
std::string render_source(const Variant& variant);

}  // namespace permuted
