// Which type and strides PyTorch gives a call's results. Its rules differ between operators and
// releases, but they only compare strides and extents. So one call shows them for all calls in
// which those comparisons come out the same: the call's pattern.
#pragma once

#include "client/python/native/accelerate/operators/operator.hpp"

namespace permuted::python {

std::string pattern_of(const Call& call, const Outline& outline);

class ResultLayouts {
 public:
  // From results that PyTorch has made.
  ResultLayouts(const Call& call, const Outline& outline, const torch::Results& results);

  // For a call of the same pattern. Empty if the results followed no rule that we know.
  [[nodiscard]] Views results_for(const Call& call, const Outline& outline) const;

 private:
  // Dense, with these axes from the innermost on. Or with the very strides of one of the arrays.
  using Rule = std::variant<Ints, std::size_t>;

  std::vector<std::pair<const ElementType*, Rule>> rules_;
};

}  // namespace permuted::python
