#include "jit/codegen/render_expression.hpp"

#include "jit/codegen/constants.hpp"

namespace permuted {
namespace {

constexpr std::string_view kTapeText = R"(namespace numbers = permuted::numbers;
namespace operations = permuted::operations;

struct Tape : EmptyExpression {{
{}
  static PERMUTED_INLINE auto evaluate(
      {}) {{
{}    return {};
  }}
}};

)";

std::string values_of(const NodeIds& ids) { return fmt::format("v{}", fmt::join(ids, ", v")); }

std::string code_of(const Node& node, const Stages& stages) {
  const std::string format = constant_of(node.format);
  const auto from = [&] { return constant_of(stages.expression.nodes()[node.operands[0]].format); };
  switch (node.kind) {
    case Node::Kind::kRead:
      return fmt::format("part_of<{}>({}, {})", format, parameter_name(stages.traded(node.index)),
                         node.part);
    case Node::Kind::kNumber:
      return fmt::format("numbers::from_bits<{}>(values->numbers[{}])", format, node.index);
    case Node::Kind::kWiden:
      return fmt::format("numbers::widen<hardware::Math, {}, {}>({})", from(), format,
                         values_of(node.operands));
    case Node::Kind::kRound:
      return fmt::format("numbers::round<hardware::Math, {}, {}, {}>({})", from(), format,
                         node.saturates, values_of(node.operands));
    case Node::Kind::kSelect:
      return fmt::format("v{} != 0 ? v{} : v{}", node.operands[0], node.operands[1],
                         node.operands[2]);
    default:
      return fmt::format("operations::{}::apply<hardware::Math>({})", all_operations()[node.index],
                         values_of(node.operands));
  }
}

// Whether the kernel should do the last rounding, two elements at a time.
bool rounds_in_pairs(const Expression& expression) {
  const Node& last = expression.nodes().back();
  return expression.results().size() == 1 && last.kind == Node::Kind::kRound &&
         last.format >= numbers::kFloat16 && last.format <= numbers::kE5M2 &&
         expression.nodes()[last.operands[0]].format == numbers::kFloat32;
}

std::vector<std::string> tape_parameters(const ProblemClass& problem_class) {
  std::vector<std::string> parameters{"[[maybe_unused]] const permuted::StageValues* values"};
  const auto add = [&](OperandId id, Int bytes) {
    if (bytes > 0)
      parameters.push_back(fmt::format("[[maybe_unused]] Bits<{}> {}", bytes, parameter_name(id)));
  };
  add(kSource, problem_class.element_bytes);
  add(kDestination, problem_class.destination_element_bytes);
  for (OperandId id = kSides; const InputClass& input : problem_class.inputs)
    add(id++, input.element_bytes);
  return parameters;
}

}  // namespace

std::string parameter_name(OperandId id) {
  if (id >= kSides && id < kStridedOperands) return fmt::format("input_{}", id - kSides);
  return std::string(std::ranges::find(kOperands, id, &OperandRow::id)->name);
}

std::string render_expression(const ProblemClass& problem_class) {
  const Expression& expression = problem_class.stages.expression;
  std::span<const Node> nodes = expression.nodes();
  Constants constants;
  constants.flag("kIsEmpty", false);
  constants.flag("kReadsDestination", expression.reads(kDestination));
  std::string result =
      fmt::format("element_from<{}>({})", constant_of(nodes[expression.results()[0]].format),
                  values_of(expression.results()));
  if (rounds_in_pairs(expression)) {
    constants.value("kRoundsTo", constant_of(nodes.back().format));
    constants.flag("kSaturates", nodes.back().saturates);
    result = values_of(nodes.back().operands);
    nodes = nodes.first(nodes.size() - 1);
  }
  std::string lines;
  for (std::size_t id = 0; id < nodes.size(); ++id)
    lines +=
        fmt::format("    const auto v{} = {};\n", id, code_of(nodes[id], problem_class.stages));
  return fmt::format(kTapeText, constants.text(),
                     fmt::join(tape_parameters(problem_class), ",\n      "), lines, result);
}

}  // namespace permuted
