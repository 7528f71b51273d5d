#include "cli/flags/request_flags.hpp"

#include <CLI/CLI.hpp>

#include "cli/formats/text.hpp"

namespace permuted {
namespace {

template <class Value>
CLI::Option* add_field_flag(CLI::App& command, const std::string& flag, const std::string& help,
                            Value& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    // A switch for what is on by default turns it off.
    return command.add_flag(value ? "!" + flag : flag, value, help);
  } else if constexpr (std::is_same_v<Value, Integers>) {
    return add_integers(command, flag, value, help);
  } else if constexpr (std::is_same_v<Value, AxisSizes>) {
    return add_repeated(
        command, flag, "NAME=N", help,
        [&value](const std::vector<std::string>& sizes) { value = parse_sizes(sizes); });
  } else if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    return command.add_option(flag, value, help);
  } else {
    throw std::logic_error(flag + " describes operands, so it belongs in their table");
  }
}

}  // namespace

CLI::Option* add_integers(CLI::App& command, const std::string& flag, std::vector<Int>& values,
                          const std::string& help) {
  const auto read = [flag, &values](const std::string& text) {
    values = parse_integers(flag, text);
  };
  return command.add_option_function<std::string>(flag, read, help)->type_name("LIST");
}

CLI::Option* add_repeated(CLI::App& command, const std::string& flag, const std::string& form,
                          const std::string& help,
                          const std::function<void(const std::vector<std::string>&)>& read) {
  return command.add_option_function<std::vector<std::string>>(flag, read, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void add_field_flags(CLI::App& command, FlagGroup group, Permutation& permutation) {
  for_each_field(permutation, [&](const RequestField& field, auto& value) {
    const Flag& flag = field.flag;
    if (flag.group != group) return;
    CLI::Option* option =
        add_field_flag(command, std::string(flag.names), std::string(flag.help), value);
    if (!flag.form.empty()) option->type_name(std::string(flag.form));
  });
}

void add_stage_flags(CLI::App& command, Permutation& permutation, OperandFlags& operands) {
  CLI::App& group = *command.add_option_group("Casts, padding and pages");
  add_field_flags(group, FlagGroup::kStage, permutation);
  for (const OperandRow& row : kStageRows) {
    group.add_option(std::string(row.flag), operands.texts[row.id], std::string(row.help))
        ->type_name(std::string(row.role == Role::kFactor ? "NUMBER|" : "") +
                    "FILE.npy|DTYPE:SHAPE");
  }
  group.add_option("--page-axis", operands.page_axis, "Of the source (default 0)");
  group.add_option("--destination-extent", operands.destination_extent,
                   "The result's pages (default as many as the source's)");
}

}  // namespace permuted
