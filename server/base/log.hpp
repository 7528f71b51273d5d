// The daemon's log: one line an event, as logfmt or JSON. Each value is escaped, so a user's text
// cannot forge a field or a line. A thread of its own writes it, so a stalled reader blocks
// nothing.
#pragma once

#include <chrono>
#include <cstdint>
#include <permuted/error.hpp>
#include <string>
#include <string_view>

namespace permuted {

struct LogSettings {
  bool is_json = false;
  std::string level = "info";  // As spdlog spells it.
  std::string path;            // Of a file that is kept small. Empty means standard error.
};

// Takes over spdlog's default logger, and standard error, whose lines become warnings.
void start_logging(const LogSettings& settings);

// For libraries that report through a callback.
void log_warning(const std::string& message);

// Gives standard error back, and waits a moment for the lines that are still queued.
void finish_logging();

// The number of lines lost because the log's reader did not keep up.
std::uint64_t dropped_log_lines();

// A request, as the log and the metrics see it.
struct CallRecord {
  std::string_view id;
  std::string_view method;  // One of ours, or "unknown".
  std::string_view peer;
  std::chrono::duration<double> time{};
  const Error* error = nullptr;
  std::string_view cache;  // Where its kernel was found, and its key.
  std::string_view key;
};

// A call that succeeded quickly, with at most a memory hit, is logged only at the level "debug".
void log_call(const CallRecord& call);

}  // namespace permuted
