// The device worker's part of Tune.
#pragma once

#include <permuted/internal/messages.pb.h>

#include "core/base/integers.hpp"
#include "core/request/request.hpp"

namespace permuted {

// A Permutation's source's, or an Evaluation's result's.
std::vector<Int> shape_to_time(const Request& request);

// A member of the same Class whose Testbed fits `max_bytes`, or else the smallest that was found.
Request shrink_within_class(Request request, Int max_bytes);

// Checks and times each kernel on the current device. Candidates come back in the job's order.
v1::TuneResponse time_kernels(const internal::Job::Time& job, int device);

}  // namespace permuted
