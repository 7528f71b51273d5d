#include "cli/flags/serve_command.hpp"

#include <CLI/CLI.hpp>

#include "cli/flags/configuration.hpp"
#include "client/transport/private_daemon.hpp"
#include "server/http/daemon.hpp"
#include "server/workers/device_worker.hpp"
#include "server/workers/job_loop.hpp"

namespace permuted {
namespace {

using Strings = std::vector<std::string>;

void serve(const ServeFlags& flags) {
  ServeOptions options = configure(flags);
  // The socket's name comes from the environment as a client sees it, so before that is changed.
  const std::string nvrtc = nvrtc_setting(options.nvrtc);
  if (options.daemon.addresses.empty()) options.daemon.addresses.push_back(private_address(nvrtc));
  // Workers inherit the one, and have no use for the others.
  setenv("PERMUTED_NVRTC", nvrtc.c_str(), 1);
  for (const char* secret : {"token", "remote-key", "remote-password", "remote-cache"})
    unsetenv(variable_for(secret).c_str());
  run_daemon(std::move(options.daemon));
}

void add_flag(CLI::App& command, const Setting& setting, ServeFlags::Given& given) {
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
