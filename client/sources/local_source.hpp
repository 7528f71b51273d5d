#pragma once

#include <permuted/permuted.hpp>

#include "client/sources/source.hpp"

namespace permuted {

// Plans and compiles in this process. It starts no process and opens no socket, and does nothing at
// all until it is asked.
SharedSource make_local_source(const ClientOptions& options);

}  // namespace permuted
