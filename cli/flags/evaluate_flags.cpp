#include "cli/flags/evaluate_flags.hpp"

#include <CLI/CLI.hpp>

#include "core/request/fields.hpp"

namespace permuted {
namespace {

CLI::Option* add_view_flag(CLI::App& command, InputFlags& inputs) {
  return command
      .add_option("--view", inputs.axes, "See an array through these axes, as in numpy.transpose")
      ->type_name("NAME=AXES")
      ->allow_extra_args(false);
}

// An Evaluation has these fields of a Permutation too.
bool describes_result(std::string_view field) {
  return field == "shape" || (field.starts_with("destination_") && field != "destination_layout");
}

}  // namespace

void add_evaluate_flags(CLI::App& command, EvaluateOptions& options) {
  command
      .add_option("expression", options.evaluation.expression,
                  "Such as 'a + alpha * b'; put one that starts with - in parentheses")
      ->required();
  command.add_option("output", options.output, "The .npy file to write, or - for standard output")
      ->required();
  command.add_option("inputs", options.inputs.values, "Such as a=a.npy b=b.npy alpha=0.5")
      ->type_name("NAME=FILE|NUMBER")
      ->required();
  add_view_flag(command, options.inputs);
  command
      .add_option("--dtype", options.inputs.dtypes,
                  "What a file's elements are, where NumPy has no name for it")
      ->type_name("NAME=DTYPE")
      ->allow_extra_args(false);
  command.add_option("--to", options.evaluation.destination_dtype, "The result's type")
      ->type_name("DTYPE");
  command.add_option("--device", options.device, "auto, cpu or cuda:N");
}

void add_expression_flags(CLI::App& command, KernelOptions& options) {
  CLI::Option* expression = command.add_option("--expression", options.expression,
                                               "In place of a permute, such as 'a + alpha * b'");
  command.add_option("--input", options.inputs.values, "What a name in it stands for")
      ->type_name("NAME=NUMBER|FILE.npy|DTYPE:SHAPE[:STRIDES]")
      ->allow_extra_args(false)
      ->needs(expression);
  add_view_flag(command, options.inputs)->needs(expression);
  const auto exclude = [&](std::string_view names) {
    expression->excludes(command.get_option(std::string(names.substr(0, names.find(',')))));
  };
  for (const RequestField& field : kRequestFields) {
    if (field.flag.group != FlagGroup::kNone && !describes_result(field.name))
      exclude(field.flag.names);
  }
  for (const OperandRow& row : kStageRows) exclude(row.flag);
}

}  // namespace permuted
