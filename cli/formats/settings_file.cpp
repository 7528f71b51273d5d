#include "cli/formats/settings_file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include "cli/formats/files.hpp"
#include "cli/formats/text.hpp"
#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr Int kMaxSettingsBytes = 64 * kKiB;

toml::table parse_toml(const std::string& path) {
  const InputFile file(path);
  if (std::ssize(file.contents()) > kMaxSettingsBytes)
    reject("{}: it is over the limit of 64 KiB", path);
  try {
    return toml::parse(with_plain_line_ends(path, file.contents()));
  } catch (const toml::parse_error& error) {
    reject(
        "{}, line {}, column {}: {}. The file is TOML: use plain spaces, and straight quotes "
        "around text, as in cache-size = \"8GiB\"",
        path, error.source().begin.line, error.source().begin.column, error.description());
  }
}

std::string as_flag_value(const std::string& path, const toml::node& node) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
  if (node.is_integer()) return std::to_string(node.as_integer()->get());
  if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
  reject("{}, line {}: a value must be a string, a number, true, false, or a list of these", path,
         node.source().begin.line);
}

}  // namespace

std::vector<FileSetting> read_settings_file(const std::string& path) {
  std::vector<FileSetting> settings;
  const toml::table table = parse_toml(path);
  for (const auto& [key, node] : table) {
    FileSetting& setting = settings.emplace_back(
        FileSetting{std::string(key.str()), {}, node.is_table(), node.is_string()});
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) setting.values.push_back(as_flag_value(path, item));
    } else if (!node.is_table()) {
      setting.values.push_back(as_flag_value(path, node));
    }
  }
  return settings;
}

}  // namespace permuted
