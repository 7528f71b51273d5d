// Reads the daemon's settings from flags, the environment and the settings file.
#pragma once

#include <map>

#include "cli/flags/serve_settings.hpp"

namespace permuted {

struct ServeFlags {
  using Given = std::map<std::string, std::vector<std::string>>;  // By a setting's name.

  Given given;
  std::string file;
  bool is_private = false;  // A client is starting it.
};

// Throws for a setting that is bad, and names where it was given.
ServeOptions configure(ServeFlags flags = {});

// That setting alone, for commands that need not be able to read the secrets.
std::string configured_cache_directory();

}  // namespace permuted
