#include "cli/formats/input_flags.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstdlib>
#include <filesystem>

#include "cli/formats/text.hpp"
#include "core/base/error.hpp"
#include "core/lower/problem.hpp"

namespace permuted {
namespace {

using Assignment = std::pair<std::string, std::string>;

Assignment split_assignment(std::string_view flag, const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals + 1 == text.size())
    reject("{}: {} must be NAME=VALUE", flag, in_quotes(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::map<std::string, std::string> by_name(std::string_view flag,
                                           const std::vector<std::string>& texts) {
  std::map<std::string, std::string> values;
  for (const std::string& text : texts) {
    if (!values.insert(split_assignment(flag, text)).second)
      reject("{}: {} names an input for the second time", flag, in_quotes(text));
  }
  return values;
}

// As Python prints them: True, 3, 0.5, 2j and (1-2j). False for any other text.
bool read_number(std::string text, Evaluation::Input& input) {
  if (text.starts_with('(') && text.ends_with("j)")) text = text.substr(1, text.size() - 2);
  if (text.starts_with('+')) text.erase(0, 1);
  char* end = nullptr;
  const double first = std::strtod(text.c_str(), &end);
  const bool starts_as_one = end != text.c_str();
  if (text == "True" || text == "False") {
    input.boolean = text == "True";
  } else if (starts_as_one && *end == '\0') {
    if (text.find_first_not_of("+-0123456789") == std::string::npos) {
      input.integer = parse_integer(input.name, text);
    } else {
      input.value = first;
    }
  } else if (starts_as_one) {
    const bool has_both = *end == '+' || *end == '-';
    const double imaginary = has_both ? std::strtod(end, &end) : first;
    if (std::string_view(end) != "j") return false;
    input.value = has_both ? first : 0;
    input.imaginary = imaginary;
  }
  return input.boolean || input.integer || input.value;
}

void see_through(const std::vector<Int>& axes, Evaluation::Input& input) {
  if (axes.size() != input.shape.size())
    reject("--view: {} has {} axes", input.name, input.shape.size());
  // It checks the axes and the strides.
  lower(Permutation{
      .dtype = input.dtype, .shape = input.shape, .axes = axes, .source_strides = input.strides});
  const PerAxis<Int> dense = dense_strides(input.shape);
  const Evaluation::Input given = input;
  const Int rank = std::ssize(axes);
  input.strides.resize(given.shape.size());
  for (Int i = 0; i < rank; ++i) {
    const Int axis = (axes[i] + rank) % rank;
    input.shape[i] = given.shape[axis];
    input.strides[i] = given.strides.empty() ? dense[axis] : given.strides[axis];
  }
}

}  // namespace

GivenInputs::GivenInputs(const InputFlags& flags, Evaluation& evaluation) {
  auto axes = by_name("--view", flags.axes);
  auto dtypes = by_name("--dtype", flags.dtypes);
  for (const std::string& assignment : flags.values) {
    const auto [name, text] = split_assignment("input", assignment);
    Evaluation::Input& input = evaluation.inputs.emplace_back(Evaluation::Input{name});
    if (read_number(text, input)) continue;
    const auto dtype = dtypes.extract(name);
    if (dtype) input.dtype = dtype.mapped();
    read_array(text, !dtype.empty(), input);
    if (const auto order = axes.extract(name))
      see_through(parse_integers("--view", order.mapped()), input);
  }
  for (const auto& [flag, left] : {std::pair("--view", &axes), {"--dtype", &dtypes}}) {
    if (!left->empty()) reject("{}: no array is called {}", flag, in_quotes(left->begin()->first));
  }
}

Inputs GivenInputs::files() const {
  Inputs all;
  for (const NpyArray& file : files_) all.push_back({file.path()});
  return all;
}

void GivenInputs::read_array(const std::string& text, bool has_own_dtype,
                             Evaluation::Input& input) {
  std::vector<std::string> parts;
  boost::split(parts, text, boost::is_any_of(":"));
  if (std::error_code unknown;
      (parts.size() == 2 || parts.size() == 3) && !std::filesystem::exists(text, unknown)) {
    input.dtype = parts[0];
    input.shape = parse_integers(input.name, parts[1]);
    if (parts.size() == 3) input.strides = parse_integers(input.name, parts[2]);
    arrays_.push_back(nullptr);
    return;
  }
  NpyArray& file = files_.emplace_back(text);
  file.unswap();
  const Permutation array = file.header().as_source();
  if (!has_own_dtype) input.dtype = array.dtype;
  if (is_opaque(parse_dtype(input.dtype)))
    reject(
        "{}: the elements of {} are not numbers that NumPy has; name their type, as in --dtype "
        "{}=bfloat16",
        input.name, text, input.name);
  if (parse_dtype(input.dtype).bytes != file.header().dtype.bytes)
    reject("--dtype: {} does not fit the elements of {}", input.dtype, text);
  input.shape = array.shape;
  input.strides = array.source_strides;
  arrays_.push_back(file.data().data());
}

}  // namespace permuted
