#pragma once

#include <stdexcept>
#include <string>

#define PERMUTED_EXPORT __attribute__((visibility("default")))

namespace permuted {

/// The kinds of failure. Names and numbers are those of Connect and gRPC.
enum class Code {
  kInvalidArgument = 3,     ///< The request is wrong, whatever the state of the system.
  kDeadlineExceeded = 4,    ///< Time ran out.
  kNotFound = 5,            ///< No such cache entry.
  kPermissionDenied = 7,    ///< This caller may not do that.
  kResourceExhausted = 8,   ///< A limit was reached, or memory ran out.
  kFailedPrecondition = 9,  ///< Something is missing, such as a GPU or NVRTC.
  kUnimplemented = 12,      ///< No such method, or a version that this build does not know.
  kInternal = 13,           ///< A fault in permuted or beneath it.
  kUnavailable = 14,        ///< The daemon or a worker is gone. Trying again may help.
  kUnauthenticated = 16,    ///< The token is missing or wrong.
};

/// What every permuted function throws. For bad input, what() names the field, value and rule.
class PERMUTED_EXPORT Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] Code code() const noexcept { return code_; }

 private:
  Code code_;
};

}  // namespace permuted
