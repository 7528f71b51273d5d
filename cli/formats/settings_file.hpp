// The daemon's settings file, which is TOML.
#pragma once

#include <string>
#include <vector>

namespace permuted {

struct FileSetting {
  std::string key;                  // Or the name of a section.
  std::vector<std::string> values;  // Each as a flag would spell it.
  bool is_section = false;
  bool is_text = false;  // Its value is in quotes.
};

std::vector<FileSetting> read_settings_file(const std::string& path);

}  // namespace permuted
