#pragma once

#include <permuted/permuted.hpp>

#include "client/sources/source.hpp"

namespace permuted {

// The one that the options and the environment ask for.
SharedSource open_source(const ClientOptions& options);

}  // namespace permuted
