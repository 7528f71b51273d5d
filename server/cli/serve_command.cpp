#include "server/cli/serve_command.hpp"

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "client/private_daemon.hpp"
#include "core/error.hpp"
#include "server/cli/files.hpp"
#include "server/cli/serve_settings.hpp"
#include "server/compile/job_loop.hpp"
#include "server/execute/device_worker.hpp"
#include "server/rpc/daemon.hpp"

namespace permuted {
namespace {

using Strings = std::vector<std::string>;
using Given = std::map<std::string, Strings>;  // By a setting's name.

constexpr std::chrono::seconds kPrivateIdleExit{600};

struct ServeFlags {
  Given given;
  std::string file;
  bool is_private = false;
};

Given read_settings_file(const std::string& path, const std::vector<Setting>& settings) {
  std::string text(InputFile(path).contents());
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  std::istringstream lines(text);
  Given given;
  for (const CLI::ConfigItem& item : CLI::ConfigTOML().from_config(lines)) {
    std::string name = item.fullname();
    std::ranges::replace(name, '_', '-');
    if (std::ranges::count(settings, name, &Setting::name) == 0) {
      reject("{}: {} is not a setting; the keys are the flags of 'permuted serve', in no section",
             path, in_quotes(item.parents.empty() ? item.name : item.parents[0]));
    }
    for (const std::string& value : item.inputs) {
      // The reader ends a line at any '#', and so leaves the quote open.
      if (value.starts_with('"') || value.starts_with('\''))
        reject("{}: {}: a quote is not closed, or the value holds a '#'", path, name);
      given[name].push_back(value);
    }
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
}

void serve(ServeFlags flags) {
  ServeOptions options = default_serve_options();
  const std::vector<Setting> settings = settings_of(options);
  if (flags.is_private) {
    options.daemon.idle_exit = kPrivateIdleExit;
    flags.given["detach"] = {"true"};
  }
  if (flags.file.empty()) flags.file = environment("PERMUTED_CONFIG");
  const Given file = flags.file.empty() ? Given() : read_settings_file(flags.file, settings);
  for (const Setting& setting : settings) apply(setting, flags, file);
  complete_remote(options);

  // The socket's name comes from the environment as a client sees it, so before that is changed.
  const std::string nvrtc = nvrtc_setting(options.nvrtc);
  if (options.daemon.addresses.empty()) options.daemon.addresses.push_back(private_address(nvrtc));
  // Workers inherit the one, and have no use for the others.
  setenv("PERMUTED_NVRTC", nvrtc.c_str(), 1);
  for (const char* secret : {"token", "remote-key", "remote-password", "remote-cache"})
    unsetenv(variable_for(secret).c_str());
  run_daemon(std::move(options.daemon));
}

void add_flag(CLI::App& command, const Setting& setting, Given& given) {
  const auto keep = [&given, name = setting.name](const Strings& values) { given[name] = values; };
  const std::string flag = "--" + setting.name;
  CLI::Option* option =
      setting.form.empty()
          ? command.add_flag_function(
                flag, [keep](std::int64_t count) { keep({count > 0 ? "true" : "false"}); },
                setting.help)
          : command.add_option_function<Strings>(flag, keep, setting.help)
                ->type_name(setting.form)
                ->allow_extra_args(false);
  if (!setting.form.empty() && !setting.repeats) option->expected(1);
  option->group(setting.group);
}

void add_worker(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("worker")->group("")->require_subcommand(1);
  CLI::App* compile = command.add_subcommand("compile");
  compile->callback([memory = compile->add_option("memory")->required()] {
    run_compile_worker(memory->as<std::uint64_t>());
  });
  CLI::App* device = command.add_subcommand("device");
  device->callback([uuid = device->add_option("uuid")] {
    run_device_worker(uuid->empty() ? "" : uuid->as<std::string>());
  });
}

}  // namespace

void add_serve_commands(CLI::App& app) {
  const auto flags = std::make_shared<ServeFlags>();
  CLI::App& command =
      *app.add_subcommand("serve", "Run the daemon")->callback([flags] { serve(*flags); });
  command.footer(
      "Each is also a variable, such as PERMUTED_CACHE_SIZE, and a key of the settings file, such "
      "as\ncache-size. A flag goes before a variable, and that before the file.");
  command.add_option("--config", flags->file, "Settings, in TOML (default $PERMUTED_CONFIG)")
      ->type_name("FILE");
  // How a client starts one.
  command.add_flag("--private", flags->is_private)->group("");
  ServeOptions defaults = default_serve_options();
  for (const Setting& setting : settings_of(defaults)) add_flag(command, setting, flags->given);
  add_worker(app);
}

}  // namespace permuted
