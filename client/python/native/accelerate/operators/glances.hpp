// The first look at a call. Most calls end here, so it must cost next to nothing.
#pragma once

#include "operator.hpp"

namespace permuted::python {

// By the size of the result.
Glance glance_at_input(const Form& form, torch::Raws raws, Int min_bytes);
Glance glance_at_cat(const Form& form, torch::Raws raws, Int min_bytes);
Glance glance_at_upsampling(const Form& form, torch::Raws raws, Int min_bytes);

// PyTorch runs these at copy speed if all tensors are dense, in one order and of one type.
Glance glance_at_arithmetic(const Form& form, torch::Raws raws, Int min_bytes);
// Here a mask may be beside them,
Glance glance_at_selection(const Form& form, torch::Raws raws, Int min_bytes);
// and here the source may be float32.
Glance glance_at_copy(const Form& form, torch::Raws raws, Int min_bytes);
// Out of place, it makes two passes.
Glance glance_at_masked_fill(const Form& form, torch::Raws raws, Int min_bytes);

}  // namespace permuted::python
