// All that is left of 0.2.0's kernels: how to find and launch those in a pack that it wrote. They
// know two factors in place of further inputs, and their source always leads.
#pragma once

#include <permuted/internal/messages.pb.h>

#include "core/work/work.hpp"

namespace permuted::format_1 {

bool holds(const internal::Pack::Entry& entry);
KernelConfig config_of(const internal::Pack::Entry& entry);

// Whether 0.2.0 would have taken this kernel for the Form.
bool is_for(const KernelConfig& config, const Form& form);

// A pack names only the first pass of a kernel that quantises. The Form tells the others.
KernelConfig with_all_passes(KernelConfig config, const Form& form);

Launches bind(const KernelConfig& config, const Form& form);

}  // namespace permuted::format_1
