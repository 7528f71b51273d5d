#pragma once

#include <grpc/reflection.pb.h>

namespace permuted {

// It knows only the public services and their messages.
grpc::reflection::v1::ServerReflectionResponse reflect(
    const grpc::reflection::v1::ServerReflectionRequest& request);

}  // namespace permuted
