#pragma once

#include "client/transport/address.hpp"

namespace permuted::test {

// Sends each message to the method at once, on streams of one connection to a Unix socket, and
// returns the replies. A first, extra stream is reset as soon as it is sent. Throws the daemon's
// error, or kUnavailable.
std::vector<std::string> call_over_grpc(const Address& address, std::string_view method,
                                        const std::vector<std::string>& messages);

}  // namespace permuted::test
