#pragma once

#include <permuted/v1/kernel_service.pb.h>

#include "core/request/request.hpp"

namespace permuted {

v1::Problem to_wire(const Permutation& permutation);
Permutation from_wire(const v1::Problem& problem);

v1::Evaluation to_wire(const Evaluation& evaluation);
Evaluation from_wire(const v1::Evaluation& message);

v1::Quantization to_wire(const Quantization& quantization);
Quantization from_wire(const v1::Quantization& message);

// The Message is the request of GetKernel or Execute. Or it is that of Explain or Tune, which take
// no Quantizing.
template <class Message>
void write_request(const Request& request, Message& message);
template <class Message>
Request request_in(const Message& message);

}  // namespace permuted
