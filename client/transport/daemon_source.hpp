#pragma once

#include <permuted/permuted.hpp>

#include "client/sources/source.hpp"

namespace permuted {

// The daemon that the options name, or else a private one. If a private one cannot be started, or
// hangs, it warns once and compiles in this process from then on.
SharedSource make_daemon_source(const ClientOptions& options);

}  // namespace permuted
