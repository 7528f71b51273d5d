#include "server/cli/formats/settings_file.hpp"

#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "core/base/error.hpp"
#include "server/cli/formats/files.hpp"
#include "server/cli/formats/text.hpp"

namespace permuted {
namespace {

constexpr Int kMaxSettingsBytes = 64 * kKiB;

// Reads one statement at a time, so that a bare value does not change what the others mean.
class SettingsReader {
 public:
  SettingsReader(std::string path, std::string_view text) : path_(std::move(path)), rest_(text) {}

  std::vector<FileSetting> read() && {
    while (!rest_.empty()) {
      const std::size_t length = read_statement();
      line_ += std::ranges::count(rest_.substr(0, length), '\n');
      rest_.remove_prefix(length);
    }
    return std::move(settings_);
  }

 private:
  [[nodiscard]] std::size_t end_of_line(std::size_t from) const {
    return std::min(rest_.find('\n', from), rest_.size() - 1) + 1;
  }

  // Returns its length. Only a list, or a string in triple quotes, may take several lines.
  std::size_t read_statement() {
    const std::string_view line = rest_.substr(0, end_of_line(0));
    const std::size_t equals = std::min(line.find('='), line.size() - 1);
    const std::string value = boost::trim_copy(std::string(line.substr(equals + 1)));
    const bool is_list = value.starts_with('[');
    const bool is_long_string = value.starts_with(R"(""")") || value.starts_with("'''");
    std::string cause;
    for (std::size_t length = line.size();;
         length = end_of_line(rest_.find(value[0] == '[' ? ']' : value[0], length))) {
      try {
        const toml::table table = toml::parse(rest_.substr(0, length));
        if (looks_like_a_name(table, value)) break;
        add(table);
        return length;
      } catch (const toml::parse_error& error) {
        cause = error.description();
      }
      if ((!is_list && !is_long_string) || length == rest_.size()) break;
    }
    const std::string_view bare = is_list ? rest_.substr(0, end_of_line(rest_.find(']'))) : line;
    if (!line.starts_with(';') && (is_long_string || !add_bare(bare))) refuse(cause);
    return line.starts_with(';') ? line.size() : bare.size();
  }

  // No setting is a date, and a folder called 1.10 is not 1.1. As bare values they keep their text.
  static bool looks_like_a_name(const toml::table& table, std::string_view value) {
    if (table.empty()) return false;
    const toml::node& node = table.cbegin()->second;
    return node.is_date() ||
           (node.is_floating_point() && value.find_first_of("_e+") >= value.find('#'));
  }

  void add(const toml::table& table) {
    for (const auto& [key, node] : table) {
      if (boost::iequals(key.str(), "default") && node.is_table() && node.as_table()->empty())
        continue;
      FileSetting& setting =
          settings_.emplace_back(FileSetting{std::string(key.str()), {}, node.is_table()});
      if (const toml::array* list = node.as_array()) {
        for (const toml::node& item : *list) setting.values.push_back(text_of(item));
      } else if (!node.is_table()) {
        setting.values.push_back(text_of(node));
      }
    }
  }

  [[nodiscard]] std::string text_of(const toml::node& node) const {
    if (node.is_string()) return node.as_string()->get();
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_floating_point()) return fmt::to_string(node.as_floating_point()->get());
    refuse("a value must be a string, a number, true, false, or a list of these");
  }

  // CLI11 reads these. It knows no escapes, and ends a line at any '#', even in quotes.
  bool add_bare(std::string_view statement) {
    if (statement.find('\\') != std::string_view::npos &&
        statement.find('"') != std::string_view::npos)
      return false;
    std::istringstream lines{std::string(statement)};
    const std::vector<CLI::ConfigItem> items = CLI::ConfigTOML().from_config(lines);
    for (const CLI::ConfigItem& item : items) {
      const auto has_open_quote = [](const std::string& value) {
        return value.starts_with('"') || value.starts_with('\'');
      };
      if (std::ranges::any_of(item.inputs, has_open_quote)) return false;
      const bool is_section = !item.parents.empty();
      settings_.push_back({is_section ? item.parents[0] : item.name, item.inputs, is_section});
    }
    return true;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    reject("{}, line {}: {}", path_, line_, cause);
  }

  std::string path_;
  std::string_view rest_;
  Int line_ = 1;
  std::vector<FileSetting> settings_;
};

}  // namespace

std::vector<FileSetting> read_settings_file(const std::string& path) {
  const InputFile file(path);
  if (std::ssize(file.contents()) > kMaxSettingsBytes)
    reject("{}: it is over the limit of 64 KiB", path);
  const std::string text = with_plain_line_ends(path, file.contents());
  return SettingsReader(path, text).read();
}

}  // namespace permuted
