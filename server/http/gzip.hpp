// Some Connect clients compress every request unless they are told not to.
#pragma once

#include <string>
#include <string_view>

#include "core/base/integers.hpp"

namespace permuted {

// The size that a gzip stream's end states, so that it can be refused before any work is done.
Int inflated_size(std::string_view gzip);

// Refuses a stream that is damaged, is cut short, or has any other size than it states.
std::string inflate_gzip(std::string_view gzip);

}  // namespace permuted
