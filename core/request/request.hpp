#pragma once

#include <variant>

#include "core/request/addresses.hpp"
#include "core/request/evaluation_fields.hpp"

namespace permuted {

struct Quantizing {
  Quantization quantization;
  bool dequantizes = false;
  // By the name of a part, as Permutation::source_alignment.
  std::map<std::string, std::int64_t> alignments{};
};

// All that can be asked for. Every interface ends in one of these and its Addresses.
using Request = std::variant<Permutation, Evaluation, Quantizing>;

}  // namespace permuted
