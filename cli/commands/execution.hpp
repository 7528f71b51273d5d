// Runs a request whose operands are in this process's memory, for `run`, `evaluate` and quantising.
#pragma once

#include "cli/commands/commands.hpp"
#include "core/work/work.hpp"

namespace permuted {

struct Execution {
  Request request;
  Work work{};
  Addresses addresses{};
  bool has_old_contents = false;  // The destination holds something that matters.
};

struct Outcome {
  std::string device;
  std::string cache{};
};

// `device` is as the user named it. With "auto", it warns if a GPU would be faster and cannot be
// had.
Outcome execute(const ClientOptions& client, const std::string& device, const Execution& job);

struct WrittenArray {
  std::string path;
  std::string origin;  // For people, who read it before the shape.
  PerAxis<Int> shape;
  Int bytes;
};
void report_array(const CommonOptions& common, const WrittenArray& array, const Outcome& outcome);

}  // namespace permuted
