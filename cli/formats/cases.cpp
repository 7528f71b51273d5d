#include "cli/formats/cases.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/formats/files.hpp"
#include "cli/formats/text.hpp"
#include "core/base/error.hpp"
#include "core/base/json_limits.hpp"
#include "core/work/work.hpp"

namespace permuted {
namespace {

using nlohmann::json;

void read_value(std::string_view key, const json& value, std::string& text) {
  if (!value.is_string()) reject("{}: {} must be a string", key, in_quotes(value.dump()));
  text = value;
}

// Going by the text refuses 1.5 and numbers that overflow, which a conversion would bend.
void read_value(std::string_view key, const json& value, Int& number) {
  number = parse_integer(key, value.dump());
}

void read_value(std::string_view key, const json& value, double& number) {
  if (!value.is_number()) reject("{}: {} must be a number", key, in_quotes(value.dump()));
  number = value;
}

void read_value(std::string_view key, const json& value, bool& is_on) {
  if (!value.is_boolean()) reject("{}: {} must be true or false", key, in_quotes(value.dump()));
  is_on = value;
}

void read_value(std::string_view key, const json& value, Integers& numbers) {
  if (value.is_string()) {
    numbers = parse_integers(key, value.get<std::string>());
    return;
  }
  if (!value.is_array())
    reject("{}: {} must be a list of whole numbers", key, in_quotes(value.dump()));
  for (const json& item : value) read_value(key, item, numbers.emplace_back());
}

// A field that is null counts as absent, as in the RPC's JSON.
json without_nulls(const json& object) {
  json result = json::object();
  result.merge_patch(object);
  return result;
}

const json& object_of(std::string_view key, const json& value) {
  if (!value.is_object()) reject("{}: {} must be an object", key, in_quotes(value.dump()));
  return value;
}

void read_value(std::string_view key, const json& value, AxisSizes& sizes) {
  for (const auto& item : object_of(key, value).items())
    read_value(key, item.value(), sizes[item.key()]);
}

void read_value(std::string_view key, const json& value, Operand& factor);
void read_value(std::string_view key, const json& value, Pages& pages);
void read_value(std::string_view key, const json& value, std::vector<Evaluation::Input>& inputs);

template <class Value>
void read_value(std::string_view key, const json& value, std::optional<Value>& optional) {
  read_value(key, value, optional.emplace());
}

// Reads each key of a JSON object into the field of that name. `what` names the object in errors,
// and so does `prefix` before the name of a field.
template <class Struct>
void read_object(std::string_view what, const json& object, Struct& result,
                 const std::string& prefix) {
  for (const auto& item : object.items()) {
    const std::string& key = item.key();
    const auto has_name = [&](const auto& field) {
      return field.name == key || (!field.alias.empty() && field.alias == key);
    };
    const auto field = std::ranges::find_if(fields_of(result), has_name);
    if (field == fields_of(result).end()) reject("{} is not a field of {}", in_quotes(key), what);
    if (key != field->name && object.contains(field->name))
      reject("{}: '{}' is another name for it; give only one", field->name, key);
    std::visit([&](auto member) { read_value(prefix + key, item.value(), result.*member); },
               field->member);
  }
}

void read_value(std::string_view key, const json& value, Operand& factor) {
  value.is_object() ? read_object(key, value, factor, fmt::format("{}.", key))
                    : read_value(key, value, factor.value);
}

void read_value(std::string_view key, const json& value, Pages& pages) {
  read_object(key, object_of(key, value), pages, fmt::format("{}.", key));
}

void read_value(std::string_view key, const json& value, std::vector<Evaluation::Input>& inputs) {
  if (!value.is_array()) reject("{}: {} must be a list of objects", key, in_quotes(value.dump()));
  for (const json& item : value) {
    read_object("an input", without_nulls(object_of(key, item)), inputs.emplace_back(),
                fmt::format("{}.", key));
  }
}

void read_value(std::string_view key, const json& value, std::vector<ExtentRange>& ranges) {
  for (const auto& item : object_of(key, value).items()) {
    Integers ends;
    read_value(key, item.value(), ends);
    if (ends.size() != 2)
      reject("{}: {} must be [first, last]", key, in_quotes(item.value().dump()));
    ranges.push_back({parse_integer(key, item.key()), ends[0], ends[1]});
  }
}

// For the keys of a case that are not the request's.
template <class Value>
void take_value(json& object, const char* key, Value& value) {
  if (object.contains(key)) read_value(key, object[key], value);
  object.erase(key);
}

// The parser's own message starts with its number, and then has the place and the cause.
std::string place_and_cause(const json::exception& error, bool is_one_line) {
  const std::string_view text = error.what();
  const std::size_t place = text.find(is_one_line ? "column " : "line ");
  return as_utf8(text.substr(place == std::string_view::npos ? text.find(' ') + 1 : place));
}

json parse_object(const std::string& text, bool is_one_line) {
  const std::string_view rule = is_one_line ? "each line must hold one" : "the file must hold one";
  check_json_limits("a case", text);
  try {
    const json object = json::parse(text);
    if (!object.is_object()) reject("{} is not a JSON object; {}", in_quotes(text), rule);
    return without_nulls(object);
  } catch (const json::exception& error) {
    reject("{}. It is not a JSON object; {}, in UTF-8", place_and_cause(error, is_one_line), rule);
  }
}

Quantization quantization_in(const json& object) {
  Quantization quantization;
  read_object("a quantization", object, quantization, "");
  lower(quantization, Direction::kQuantize);
  return quantization;
}

Case parse_case(const std::string& line, int number, bool takes_recipes) {
  json object = parse_object(line, true);
  if (!object.contains("shape") && !object.contains("source_layout") &&
      !object.contains("destination_layout") && !object.contains("expression"))
    reject("shape: it is missing");
  Case entry{.suite = "default", .name = fmt::format("line{}", number)};
  take_value(object, "suite", entry.suite);
  take_value(object, "name", entry.name);
  if (object.contains("recipe")) {
    if (!takes_recipes) reject("recipe: only warm takes a case that quantises");
    Quantizing& request = entry.request.emplace<Quantizing>();
    take_value(object, "dequantizes", request.dequantizes);
    request.quantization = quantization_in(object);
    return entry;
  }
  take_value(object, "ranges", entry.ranges);
  if (object.contains("expression")) {
    read_object("an evaluation", object, entry.request.emplace<Evaluation>(), "");
  } else {
    read_object("a case", object, std::get<Permutation>(entry.request), "");
  }
  std::ignore = Work(entry.request);
  return entry;
}

std::vector<Case> read_file(const std::string& path, bool takes_recipes) {
  std::istringstream file(with_plain_line_ends(path, InputFile(path).contents()));
  std::vector<Case> cases;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      cases.push_back(parse_case(line, number, takes_recipes));
    } catch (const Error& error) {
      reject("{}, line {}: {}", path, number, error.what());
    }
  }
  if (cases.empty()) reject("{}: it holds no case", path);
  return cases;
}

// The fields that differ from their defaults, as read_object takes them.
template <class Struct>
nlohmann::ordered_json fields_set_in(const Struct& given) {
  nlohmann::ordered_json object = nlohmann::ordered_json::object();
  const Struct defaults;
  constexpr bool kNeedsShape =
      !std::is_same_v<Struct, Evaluation> && !std::is_same_v<Struct, Evaluation::Input>;
  const auto write = [&]<class Value>(std::string_view name, const Value& value,
                                      const Value& none) {
    const std::string key(name);
    if constexpr (std::is_same_v<Value, Operand>) {
      if (value.value) object[key] = *value.value;
      if (!value.dtype.empty()) object[key] = fields_set_in(value);
    } else if constexpr (std::is_same_v<Value, std::optional<Pages>>) {
      if (value) object[key] = fields_set_in(*value);
    } else if constexpr (std::is_same_v<Value, std::vector<Evaluation::Input>>) {
      for (const Evaluation::Input& input : value) object[key].push_back(fields_set_in(input));
    } else if constexpr (requires { value.has_value(); }) {
      if (value) object[key] = *value;
    } else if (value != none || (name == "shape" && kNeedsShape)) {
      object[key] = value;
    }
  };
  for (const auto& field : fields_of(given))
    std::visit([&](auto member) { write(field.name, given.*member, defaults.*member); },
               field.member);
  return object;
}

}  // namespace

std::vector<Case> read_cases(const std::vector<std::string>& paths, bool takes_recipes) {
  std::vector<Case> cases;
  for (const std::string& path : paths)
    std::ranges::move(read_file(path, takes_recipes), std::back_inserter(cases));
  return cases;
}

Quantization read_quantization(const std::string& path) {
  const std::string text = with_plain_line_ends(path, InputFile(path).contents());
  try {
    return quantization_in(parse_object(text, false));
  } catch (const Error& error) {
    reject("{}: {}", path, error.what());
  }
}

std::string format_quantization(const Quantization& quantization) {
  return fields_set_in(quantization).dump() + "\n";
}

std::string format_case(const Case& entry) {
  nlohmann::ordered_json object{{"name", entry.name}};
  if (const auto* request = std::get_if<Quantizing>(&entry.request)) {
    object.update(fields_set_in(request->quantization));
    if (request->dequantizes) object["dequantizes"] = true;
  } else if (const auto* evaluation = std::get_if<Evaluation>(&entry.request)) {
    object.update(fields_set_in(*evaluation));
  } else {
    object.update(fields_set_in(std::get<Permutation>(entry.request)));
  }
  return object.dump() + "\n";
}

}  // namespace permuted
