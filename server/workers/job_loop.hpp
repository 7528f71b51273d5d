// The worker's end of its socket, which is its standard input.
//
// A frame is a length of 8 bytes and a message. The main process sends a Job, and gets one Result
// back.
#pragma once

#include <permuted/internal/messages.pb.h>

#include <functional>

namespace permuted {

using FrameLength = std::uint64_t;

// Fills in the Result, or throws.
using JobHandler = std::function<void(internal::Job&, internal::Result&)>;

// Answers jobs until the main process closes the socket. The process dies with the main process,
// even in mid-job. `tidy` is called between jobs, and then ten times a second until it returns
// false.
void serve_jobs(const JobHandler& handler, const std::function<bool()>& tidy = {});

// The main function of a compile worker.
void run_compile_worker(std::uint64_t memory_bytes);

}  // namespace permuted
