// The device worker's part of Tune.
#pragma once

#include <permuted/internal/messages.pb.h>
#include <permuted/permutation.hpp>

#include "core/base/integers.hpp"

namespace permuted {

// A member of the same Class whose Testbed fits `max_bytes`, or else the smallest that was found.
Permutation shrink_within_class(Permutation permutation, Int max_bytes);

// Checks and times each kernel on the current device. Candidates come back in the job's order.
v1::TuneResponse time_kernels(const internal::Job::Time& job, int device);

}  // namespace permuted
