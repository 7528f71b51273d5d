#pragma once

#include "jit/planner/strategy.hpp"

namespace permuted::strategies {

// The one object of a strategy's class. Its source file ends with
//   template const Strategy* instance_of<Kind>();
// so that registry.cpp can name the class without seeing it.
template <class Kind>
const Strategy* instance_of() {
  static const Kind kInstance;
  return &kInstance;
}

}  // namespace permuted::strategies
