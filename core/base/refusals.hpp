// Kinds of bad input that some callers handle specially. Each has its own type, so that no caller
// has to parse an error's text.
#pragma once

#include <permuted/error.hpp>

namespace permuted {

class Refusal : public Error {
 public:
  explicit Refusal(const std::string& message) : Error(Code::kInvalidArgument, message) {}
};

// An element type is unknown, or does not suit the request. In Python it is a TypeError.
class WrongType : public Refusal {
  using Refusal::Refusal;
};

// A pattern's sizes cannot split an axis of this extent.
class SizesDoNotFit : public Refusal {
  using Refusal::Refusal;
};

}  // namespace permuted
