#include "core/base/error.hpp"

#include <algorithm>
#include <array>
#include <system_error>

namespace permuted {
namespace {

struct CodeInfo {
  Code code;
  std::string_view name;
  unsigned http_status;
};

constexpr std::array<CodeInfo, 10> kCodes{{
    {Code::kInvalidArgument, "invalid_argument", 400},
    {Code::kDeadlineExceeded, "deadline_exceeded", 504},
    {Code::kNotFound, "not_found", 404},
    {Code::kPermissionDenied, "permission_denied", 403},
    {Code::kResourceExhausted, "resource_exhausted", 429},
    {Code::kFailedPrecondition, "failed_precondition", 400},
    {Code::kUnimplemented, "unimplemented", 501},
    {Code::kUnavailable, "unavailable", 503},
    {Code::kUnauthenticated, "unauthenticated", 401},
    {Code::kInternal, "internal", 500},
}};

const CodeInfo& info_of(Code code) {
  const auto* info = std::ranges::find(kCodes, code, &CodeInfo::code);
  return info == kCodes.end() ? kCodes.back() : *info;
}

}  // namespace

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr)
    return {Code::kResourceExhausted, "out of host memory"};
  return {Code::kInternal, exception.what()};
}

std::string system_message(int error) { return std::generic_category().message(error); }

std::string_view code_name(Code code) { return info_of(code).name; }

std::optional<Code> code_from_name(std::string_view name) {
  const auto* info = std::ranges::find(kCodes, name, &CodeInfo::name);
  return info == kCodes.end() ? std::nullopt : std::optional(info->code);
}

unsigned http_status(Code code) { return info_of(code).http_status; }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMaxShown = 200;
  std::string shown = "'";
  for (const char c : text.substr(0, kMaxShown)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return shown + (text.size() > kMaxShown ? "...'" : "'");
}

}  // namespace permuted
