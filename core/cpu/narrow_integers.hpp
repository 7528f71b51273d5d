#pragma once

#include "core/expression/expression.hpp"

namespace permuted {

// A tape widens integers to 64 bits for each operation, and then wraps the result. A GPU's compiler
// sees through that, but rows on the CPU would be up to 8 times as long. This gives a tape with the
// same results, in which a sum, a product or a bitwise operation works on the narrow bits directly.
Tape with_narrow_integers(const Expression& expression);

}  // namespace permuted
