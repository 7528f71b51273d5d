// The daemon's settings. Each is a flag, a variable and a key of the settings file: --cache-size,
// PERMUTED_CACHE_SIZE and cache-size. Of those, the first that is given counts.
#pragma once

#include <functional>

#include "server/service/settings.hpp"

namespace permuted {

struct ServeOptions {
  DaemonSettings daemon;
  std::string nvrtc;
  TlsFiles remote_tls{};
  std::string remote_password;
};

struct Setting {
  // `origin` names the flag, the variable or the key in errors.
  using Reader = std::function<void(const std::string& origin, const std::string& text)>;

  std::string group;
  std::string name;
  std::string form;  // Of its value, such as "SIZE". Empty for a switch.
  std::string help;
  Reader read;
  bool repeats = false;
};

// With the defaults for this machine.
ServeOptions default_serve_options();

// Each writes into `options`, whose values the help gives as defaults.
std::vector<Setting> settings_of(ServeOptions& options);

// "PERMUTED_CACHE_SIZE" for "cache-size".
std::string variable_for(std::string_view name);

}  // namespace permuted
