#include "cli/flags/configuration.hpp"

#include <unistd.h>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstring>
#include <set>

#include "cli/formats/settings_file.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

using Strings = std::vector<std::string>;
using Given = ServeFlags::Given;

constexpr std::chrono::seconds kPrivateIdleExit{600};

Given given_in_file(const std::string& path, const std::vector<Setting>& settings) {
  Given given;
  for (const auto& [key, values, is_section, is_text] : read_settings_file(path)) {
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (is_section || setting == settings.end()) {
      reject("{}: {} is not a setting; the keys are the flags of 'permuted serve', in no section",
             path, in_quotes(key));
    }
    // As a number, the folder 1.10 would become 1.1.
    if (!is_text && (setting->form == "DIR" || setting->form == "FILE"))
      reject("{}: {}: a path must be in quotes", path, key);
    std::ranges::copy(values, std::back_inserter(given[name]));
  }
  return given;
}

void apply(const Setting& setting, const ServeFlags& flags, const Given& file) {
  const auto read_all = [&setting](const std::string& origin, const Strings& values) {
    if (values.size() > 1 && !setting.repeats) reject("{}: it takes one value", origin);
    for (const std::string& value : values) setting.read(origin, value);
  };
  if (const auto flag = flags.given.find(setting.name); flag != flags.given.end())
    return read_all("--" + setting.name, flag->second);
  const std::string variable = variable_for(setting.name);
  if (const std::string text = environment(variable.c_str()); !text.empty()) {
    Strings values{text};
    if (setting.repeats) boost::split(values, text, boost::is_any_of(","));
    return read_all(variable, values);
  }
  // A secret in the environment also goes before a file that the settings name.
  if (variable.ends_with("_FILE") &&
      !environment(variable.substr(0, variable.rfind('_')).c_str()).empty())
    return;
  if (const auto key = file.find(setting.name); key != file.end())
    read_all(flags.file + ": " + setting.name, key->second);
}

void complete_remote(ServeOptions& options) {
  RemoteSettings& remote = options.daemon.remote;
  if (!remote.server) return;
  if (remote.secret.empty()) {
    reject(
        "--remote-cache: entries are code, so they must be signed; give every host one secret in "
        "PERMUTED_REMOTE_KEY or --remote-key-file, such as the output of 'openssl rand -hex 32'");
  }
  if (remote.server->password.empty()) remote.server->password = options.remote_password;
  if (remote.server->address.uses_tls()) remote.server->tls = client_context(options.remote_tls);
  if (remote.server->address.is_exposed() && !options.daemon.allows_cleartext) {
    reject(
        "--remote-cache: {} would carry the password in clear text; use rediss://, or add "
        "--allow-cleartext on a network that you trust",
        to_string(*remote.server));
  }
}

// `only` names one setting, or is empty for all.
void apply_all(const std::vector<Setting>& settings, ServeFlags flags, std::string_view only = "") {
  if (flags.file.empty()) flags.file = environment("PERMUTED_CONFIG");
  const Given file = flags.file.empty() ? Given() : given_in_file(flags.file, settings);
  for (const Setting& setting : settings) {
    if (only.empty() || setting.name == only) apply(setting, flags, file);
  }
}

// Unlike a key of the file, such a variable may be another program's, so it is no error.
Strings unknown_variables(const std::vector<Setting>& settings) {
  std::set<std::string> known;
  for (const char* name : {"config", "server", "connect-timeout", "program", "exact-kernels",
                           "accelerate", "pack", "server-ca", "client-certificate", "client-key"})
    known.insert(variable_for(name));
  for (const Setting& setting : settings) {
    const std::string variable = variable_for(setting.name);
    known.insert({variable, variable.substr(0, variable.rfind("_FILE"))});
  }
  Strings unknown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with(variable_for("")) && !known.contains(name)) unknown.push_back(name);
  }
  return unknown;
}

}  // namespace

ServeOptions configure(ServeFlags flags) {
  ServeOptions options = default_serve_options();
  const std::vector<Setting> settings = settings_of(options);
  if (flags.is_private) {
    options.daemon.idle_exit = kPrivateIdleExit;
    flags.given["detach"] = {"true"};
  }
  apply_all(settings, std::move(flags));
  complete_remote(options);
  options.daemon.unknown_variables = unknown_variables(settings);
  return options;
}

std::string configured_cache_directory() {
  ServeOptions options = default_serve_options();
  apply_all(settings_of(options), {}, "cache-dir");
  return options.daemon.cache_directory;
}

}  // namespace permuted
