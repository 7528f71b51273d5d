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

// An axis of this extent cannot be split by a pattern's sizes, or be packed into whole elements.
class SizesDoNotFit : public Refusal {
  using Refusal::Refusal;
};

}  // namespace permuted
