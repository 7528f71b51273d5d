// The grammar is Python's, with the loosest rule first:
//
//   comparison = binary {("<" | "<=" | ">" | ">=" | "==" | "!=") binary}
//   binary     = unary {("|" | "&" | "+" | "-" | "*" | "/") unary}
//   unary      = ("-" | "+" | "~") unary | atom
//   atom       = number | name | name "(" comparison {"," comparison} ")" | "(" comparison ")"
#include "core/expression/parser.hpp"

#include <fmt/format.h>

#include <charconv>

#include "core/base/text.hpp"
#include "core/expression/tokens.hpp"

namespace permuted {
namespace {

using Values = std::span<const Value>;

// An operator or a function.
struct Meaning {
  std::string_view text;
  std::size_t count;  // Of its operands.
  Value (*write)(Arithmetic&, Values);
  int precedence = 0;
};

// clang-format off
constexpr auto kComparisons = std::to_array<Meaning>({
    {"<",  2, [](Arithmetic& on, Values v) { return on.compare("Less", v[0], v[1]); }},
    {"<=", 2, [](Arithmetic& on, Values v) { return on.compare("LessEqual", v[0], v[1]); }},
    {">",  2, [](Arithmetic& on, Values v) { return on.compare("Less", v[1], v[0]); }},
    {">=", 2, [](Arithmetic& on, Values v) { return on.compare("LessEqual", v[1], v[0]); }},
    {"==", 2, [](Arithmetic& on, Values v) { return on.compare("Equal", v[0], v[1]); }},
    {"!=", 2, [](Arithmetic& on, Values v) { return on.compare("NotEqual", v[0], v[1]); }},
});

constexpr auto kBinaryOperators = std::to_array<Meaning>({
    {"|", 2, [](Arithmetic& on, Values v) { return on.bitwise("Or", v[0], v[1]); }, 1},
    {"&", 2, [](Arithmetic& on, Values v) { return on.bitwise("And", v[0], v[1]); }, 2},
    {"+", 2, [](Arithmetic& on, Values v) { return on.add(v[0], v[1]); }, 3},
    {"-", 2, [](Arithmetic& on, Values v) { return on.subtract(v[0], v[1]); }, 3},
    {"*", 2, [](Arithmetic& on, Values v) { return on.multiply(v[0], v[1]); }, 4},
    {"/", 2, [](Arithmetic& on, Values v) { return on.divide(v[0], v[1]); }, 4},
});

constexpr auto kUnaryOperators = std::to_array<Meaning>({
    {"-", 1, [](Arithmetic& on, Values v) { return on.negate(v[0]); }},
    {"+", 1, [](Arithmetic&, Values v) { return v[0]; }},
    {"~", 1, [](Arithmetic& on, Values v) { return on.invert(v[0]); }},
});

constexpr auto kFunctions = std::to_array<Meaning>({
    {"where",   3, [](Arithmetic& on, Values v) { return on.where(v[0], v[1], v[2]); }},
    {"fma",     3, [](Arithmetic& on, Values v) { return on.multiply_add(v[0], v[1], v[2]); }},
    {"abs",     1, [](Arithmetic& on, Values v) { return on.abs(v[0]); }},
    {"minimum", 2, [](Arithmetic& on, Values v) { return on.extreme("Minimum", v[0], v[1]); }},
    {"maximum", 2, [](Arithmetic& on, Values v) { return on.extreme("Maximum", v[0], v[1]); }},
    {"conj",    1, [](Arithmetic& on, Values v) { return on.conjugate(v[0]); }},
    {"sqrt",    1, [](Arithmetic& on, Values v) { return on.function("Sqrt", v[0]); }},
    {"rsqrt",   1, [](Arithmetic& on, Values v) { return on.function("Rsqrt", v[0]); }},
    {"exp",     1, [](Arithmetic& on, Values v) { return on.function("Exp", v[0]); }},
    {"log",     1, [](Arithmetic& on, Values v) { return on.function("Log", v[0]); }},
    {"tanh",    1, [](Arithmetic& on, Values v) { return on.function("Tanh", v[0]); }},
    {"erf",     1, [](Arithmetic& on, Values v) { return on.function("Erf", v[0]); }},
});
// clang-format on

const Meaning* meaning_in(std::span<const Meaning> table, const Token& token) {
  const auto found = std::ranges::find(table, token.text, &Meaning::text);
  return found == table.end() ? nullptr : &*found;
}

ValueType type_named(const Token& name) {
  try {
    return value_type_of(parse_dtype(name.text), "");
  } catch (const Error&) {
    std::string known;
    for (const Meaning& function : kFunctions) known += fmt::format("{}, ", function.text);
    reject_token(name, "the functions are " + known + "and the types' names, such as float32");
  }
}

template <class Number>
Number number_in(const Token& token, std::string_view digits) {
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (end != digits.end()) reject_token(token, "a number is decimal, as 3, 0.5, 1e-5 and 2j are");
  if (error != std::errc()) reject_token(token, "a number must fit an int64 or a float64");
  return number;
}

void check_input(const Evaluation::Input& input) {
  if (!is_identifier(input.name))
    reject("inputs: the name {} must be of ASCII letters, digits and _", in_quotes(input.name));
  const std::array kinds{is_array(input), input.value.has_value(), input.integer.has_value(),
                         input.boolean.has_value()};
  if (std::ranges::count(kinds, true) != 1)
    reject("{}: give it exactly one of a dtype, a value, an integer and a boolean", input.name);
  if (input.imaginary && !input.value)
    reject("{}.imaginary: it goes with a value, which is its real part", input.name);
  if (!is_array(input) && !(input.shape.empty() && input.strides.empty()))
    reject("{}: a number has no shape or strides", input.name);
}

void check_inputs(std::span<const Evaluation::Input> inputs) {
  if (std::ssize(inputs) > kMaxInputs)
    reject("inputs: there are {}, over the limit of {}", inputs.size(), kMaxInputs);
  for (const Evaluation::Input& input : inputs) {
    check_input(input);
    if (std::ranges::count(inputs, input.name, &Evaluation::Input::name) > 1)
      reject("inputs: the name {} is given twice", in_quotes(input.name));
  }
  if (const auto arrays = std::ranges::count_if(inputs, is_array);
      arrays < 1 || arrays > kMaxArrays)
    reject("inputs: there are {} arrays, but there must be from 1 to {}", arrays, kMaxArrays);
}

// NOLINTBEGIN(misc-no-recursion): nested() bounds it
class Parser {
 public:
  explicit Parser(const Evaluation& evaluation)
      : evaluation_(evaluation),
        tokens_(tokens_of(evaluation.expression)),
        inputs_(evaluation.inputs.size()) {}

  TypedTape parse() && {
    const Value value = comparison();
    if (peek().kind != Token::Kind::kEnd)
      reject_token(peek(), "an operator or the end must come here");
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs_[i])
        reject("{}: it is given, but the expression does not use it", evaluation_.inputs[i].name);
    }
    const Value result = as_destination(value);
    TypedTape typed = std::move(arithmetic_).finish(result);
    if (std::ssize(typed.tape.nodes) > kMaxNodes) reject_size(peek());
    return typed;
  }

 private:
  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  const Token& take() { return tokens_[next_++]; }

  bool accept(std::string_view symbol) {
    if (peek().text != symbol) return false;
    take();
    return true;
  }

  void close(const Token& opening) {
    if (!accept(")"))
      reject_token(peek(), fmt::format("the '(' at column {} must be closed here", opening.column));
  }

  [[noreturn]] static void reject_size(const Token& token) {
    reject_token(token, fmt::format("the expression is over the limit of {} nodes", kMaxNodes));
  }

  template <class Write>
  Value written_for(const Token& token, const Write& write) {
    // Most nodes are pruned in the end. This bound only ends a hopeless text early.
    if (arithmetic_.size() > 4 * kMaxNodes) reject_size(token);
    try {
      return write();
    } catch (const WrongType& error) {
      reject_token<WrongType>(token, error.what());
    }
  }

  Value apply(const Token& token, const Meaning& meaning, Values operands) {
    return written_for(token, [&] { return meaning.write(arithmetic_, operands); });
  }

  Value nested(const Token& token, Value (Parser::*rule)()) {
    if (++depth_ > kMaxNesting)
      reject_token(token, fmt::format("it is nested deeper than the limit of {}", kMaxNesting));
    Value value = (this->*rule)();
    --depth_;
    return value;
  }

  // As in Python, a < b < c means (a < b) & (b < c).
  Value comparison() {
    Value left = binary(0);
    std::optional<Value> all;
    while (const Meaning* meaning = meaning_in(kComparisons, peek())) {
      const Token& token = take();
      const Value right = binary(0);
      const Value holds = apply(token, *meaning, std::array{left, right});
      all = all ? arithmetic_.bitwise("And", *all, holds) : holds;
      left = right;
    }
    return all.value_or(left);
  }

  // It takes only the operators that bind more tightly than `precedence`.
  Value binary(int precedence) {
    Value left = unary();
    for (const Meaning* meaning = meaning_in(kBinaryOperators, peek());
         meaning != nullptr && meaning->precedence > precedence;
         meaning = meaning_in(kBinaryOperators, peek())) {
      const Token& token = take();
      left = apply(token, *meaning, std::array{left, binary(meaning->precedence)});
    }
    return left;
  }

  Value unary() {
    const Meaning* meaning = meaning_in(kUnaryOperators, peek());
    if (meaning == nullptr) return atom();
    const Token& token = take();
    return apply(token, *meaning, std::array{nested(token, &Parser::unary)});
  }

  Value atom() {
    const Token& token = take();
    if (token.kind == Token::Kind::kNumber) return literal(token);
    if (token.kind == Token::Kind::kName) return peek().text == "(" ? call(token) : named(token);
    if (token.text != "(") reject_token(token, "a name, a number or '(' must come here");
    Value value = nested(token, &Parser::comparison);
    close(token);
    return value;
  }

  Value call(const Token& name) {
    const Meaning* function = meaning_in(kFunctions, name);
    const ValueType type = function == nullptr ? type_named(name) : ValueType{};
    const Token& opening = take();
    std::vector<Value> arguments{nested(opening, &Parser::comparison)};
    while (accept(",") && peek().text != ")")
      arguments.push_back(nested(opening, &Parser::comparison));
    close(opening);
    if (const std::size_t count = function == nullptr ? 1 : function->count;
        arguments.size() != count)
      reject_token(name, fmt::format("it has {} arguments, but takes {}", arguments.size(), count));
    if (function != nullptr) return apply(name, *function, arguments);
    return written_for(name, [&] { return arithmetic_.cast(arguments[0], type); });
  }

  Value literal(const Token& token) {
    std::string digits(token.text);
    std::erase(digits, '_');
    if (digits.ends_with('j') || digits.ends_with('J')) {
      digits.pop_back();
      return arithmetic_.complex(0, number_in<double>(token, digits));
    }
    return digits.find_first_of(".eE") == std::string::npos
               ? arithmetic_.integer(number_in<Int>(token, digits))
               : arithmetic_.real(number_in<double>(token, digits));
  }

  Value named(const Token& name) {
    const auto& inputs = evaluation_.inputs;
    const auto found = std::ranges::find(inputs, name.text, &Evaluation::Input::name);
    if (found != inputs.end()) {
      const auto index = static_cast<int>(found - inputs.begin());
      return inputs_[index] ? *inputs_[index] : inputs_[index].emplace(input(index));
    }
    if (name.text == "inf") return arithmetic_.real(std::numeric_limits<double>::infinity());
    if (name.text == "nan") return arithmetic_.real(std::numeric_limits<double>::quiet_NaN());
    if (name.text == "True" || name.text == "False")
      return arithmetic_.boolean(name.text == "True");
    reject_token(name, "no input has this name");
  }

  Value input(int index) {
    const auto& inputs = evaluation_.inputs;
    const Evaluation::Input& given = inputs[index];
    if (given.boolean) return arithmetic_.boolean(*given.boolean, index);
    if (given.integer) return arithmetic_.integer(*given.integer, index);
    if (given.value && given.imaginary)
      return arithmetic_.complex(*given.value, *given.imaginary, index);
    if (given.value) return arithmetic_.real(*given.value, index);
    const auto before = std::count_if(inputs.begin(), inputs.begin() + index, is_array);
    return arithmetic_.array(operand_of_array(static_cast<int>(before)),
                             value_type_of(parse_dtype(given.dtype, given.name), given.name));
  }

  Value as_destination(const Value& value) {
    constexpr std::string_view kField = "destination_dtype";
    if (evaluation_.destination_dtype.empty()) return value;
    const DType dtype = parse_dtype(evaluation_.destination_dtype, kField);
    if (value.type.is_complex && !is_complex(dtype))
      reject<WrongType>("{}: the expression is complex, so it cannot be {}", kField, dtype.name);
    return arithmetic_.cast(value, value_type_of(dtype, kField));
  }

  const Evaluation& evaluation_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  Int depth_ = 0;
  std::vector<std::optional<Value>> inputs_;  // Those that have been used.
  Arithmetic arithmetic_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

TypedTape parse_expression(const Evaluation& evaluation) {
  if (const Int bytes = std::ssize(evaluation.expression); bytes > kMaxExpressionBytes)
    reject("expression: it has {} bytes, over the limit of {}", bytes, kMaxExpressionBytes);
  check_inputs(evaluation.inputs);
  return Parser(evaluation).parse();
}

}  // namespace permuted
