#include "client/sources/settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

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

std::string default_cache_directory() {
  if (const std::string named = environment("PERMUTED_CACHE_DIR"); !named.empty())
    return std::filesystem::absolute(named);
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
