#pragma once

#include <permuted/internal/messages.pb.h>

#include <permuted/error.hpp>

namespace permuted {

internal::Fault to_wire(const Error& error);
Error from_wire(const internal::Fault& fault);

}  // namespace permuted
