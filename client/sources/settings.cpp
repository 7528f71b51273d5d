#include "client/sources/settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "posix/posix.hpp"

namespace permuted {

std::string server_setting(const ClientOptions& options) {
  return options.server.empty() ? environment("PERMUTED_SERVER") : options.server;
}

bool names_a_daemon(const ClientOptions& options) {
  const std::string server = server_setting(options);
  return !server.empty() && server != kLocalServer;
}

std::string path_setting(std::string_view field, const std::string& text) {
  const auto starts_it = [&](const char* mark) { return text.starts_with(mark); };
  const auto bounds_it = [&](const char* mark) { return starts_it(mark) || text.ends_with(mark); };
  constexpr std::array kQuotes{"\"", "'", "\u2018", "\u2019", "\u201C", "\u201D", "\u201E"};
  constexpr std::array kSpaces{" ", "\t", "\r", "\u00A0"};
  if (std::ranges::any_of(kQuotes, starts_it) || std::ranges::any_of(kSpaces, bounds_it))
    reject("{}: the path {} has a stray quote or space around it", field, in_quotes(text));
  if (text.starts_with("~/")) return environment("HOME") + text.substr(1);
  return text.empty() ? "" : std::filesystem::absolute(text);
}

std::string default_cache_directory() {
  if (const std::string named = environment("PERMUTED_CACHE_DIR"); !named.empty())
    return path_setting("PERMUTED_CACHE_DIR", named);
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/'))
    return base + "/permuted";
  const std::string home = environment("HOME");
  return home.starts_with('/') ? home + "/.cache/permuted" : "";
}

std::string nvrtc_setting(const std::string& named) {
  const std::string path = named.empty() ? environment("PERMUTED_NVRTC") : named;
  return path.find('/') == std::string::npos ? path : std::filesystem::absolute(path).string();
}

Int exact_kernels_setting() {
  constexpr Int kDefault = 1024;
  const std::string text = environment("PERMUTED_EXACT_KERNELS");
  Int count = kDefault;
  const char* end = text.data() + text.size();
  if (!text.empty() && (std::from_chars(text.data(), end, count).ptr != end || count < 0))
    reject("PERMUTED_EXACT_KERNELS: {} must be a count, such as {}", in_quotes(text), kDefault);
  return count;
}

void print_warning(std::string_view text) {
  write_all(STDERR_FILENO, fmt::format("permuted: warning: {}\n", text));
}

}  // namespace permuted
