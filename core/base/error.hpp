#pragma once

#include <fmt/core.h>

#include <optional>
#include <permuted/error.hpp>
#include <string>
#include <string_view>

#include "core/base/refusals.hpp"

namespace permuted {

template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, fmt::format(message, std::forward<Args>(args)...));
}

// Refuses bad input. The message starts with the field, and gives the value and the rule.
template <class Kind = Refusal, class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

// The Error that any exception stands for.
Error as_error(const std::exception& exception);

// The text for an errno value. Safe from any thread.
std::string system_message(int error);

// Connect's spelling of a code, such as "invalid_argument", and its HTTP status.
std::string_view code_name(Code code);
std::optional<Code> code_from_name(std::string_view name);
unsigned http_status(Code code);

// A user's text, made safe to show: quoted, shortened, and with all but printable ASCII escaped.
std::string in_quotes(std::string_view text);

}  // namespace permuted
