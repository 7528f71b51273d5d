// Turns the files that a source includes into in-memory headers, so that they are part of its key.
// The compiler itself may read no file, so a header that is missed here gives a compile error,
// never a stale cache hit.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/base/integers.hpp"

namespace permuted {

using Headers = std::map<std::string, std::string>;  // By the name that #include gives.

// With all of its headers.
constexpr Int kMaxSourceBytes = 64 * kMiB;

struct SearchPath {
  std::string own_folder;  // The source's, for names in quotes. Empty for a source with no file.
  std::vector<std::string> folders;
  Headers built_in;  // These go before the folders.
  std::map<std::string, std::string> defines;
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  std::function<void(const std::string& path)> on_read{};  // May be empty.
};

// Adds what `source` and `headers` include, and what that includes in turn. It follows each
// #include under any #if, and one that uses a macro under any definition of it.
//
// NVRTC knows a header only by the name in its #include. So a file's second name becomes a header
// that includes the first, which keeps `#pragma once` working. And if a name means a second file,
// the #include is rewritten, in `source` too.
void gather_headers(std::string& source, const SearchPath& search, Headers& headers);

// A text file as UTF-8, with no byte order mark.
std::string read_source_file(const std::string& path);

}  // namespace permuted
