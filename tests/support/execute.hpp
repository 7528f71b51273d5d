#pragma once

#include "client/transport/channel.hpp"
#include "core/base/integers.hpp"

namespace permuted::test {

// Sends random data through Execute. Empty if the reply holds the result, with zeros in its gaps.
std::string fault_of_inline_execute(const Channel& channel, const Permutation& permutation,
                                    const std::string& device);

}  // namespace permuted::test
