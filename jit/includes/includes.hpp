// Turns the files that a source includes into in-memory headers, so that they are part of its key.
// The compiler itself may read no file, so a header that is missed here gives a compile error,
// never a stale cache hit.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace permuted {

using Headers = std::map<std::string, std::string>;  // By the name that #include gives.

// Adds what `source` and `headers` include from these folders, and what that includes in turn. It
// reads #include lines as they stand: it follows them under any #if, and expands no macro.
// Only a name in quotes is looked for in `own_folder`, which is empty for a source with no file.
void gather_headers(std::string_view source, const std::string& own_folder,
                    const std::vector<std::string>& folders, Headers& headers);

// A text file as UTF-8, with no byte order mark.
std::string read_source_file(const std::string& path);

}  // namespace permuted
