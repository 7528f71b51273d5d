// The daemon's settings file. It is TOML, in which a value may also be left bare: `detach = yes`.
#pragma once

#include <string>
#include <vector>

namespace permuted {

struct FileSetting {
  std::string key;                  // Or the name of a section.
  std::vector<std::string> values;  // Each as a flag would spell it.
  bool is_section = false;
};

// In the order of the file.
std::vector<FileSetting> read_settings_file(const std::string& path);

}  // namespace permuted
