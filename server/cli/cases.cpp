#include "server/cli/cases.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/problem.hpp"
#include "server/cli/text.hpp"

namespace permuted {
namespace {

using nlohmann::json;

std::string text_of(std::string_view key, const json& value) {
  if (!value.is_string()) reject("{}: {} must be a string", key, in_quotes(value.dump()));
  return value;
}

// Going by the text refuses 1.5 and numbers that overflow, which a conversion would bend.
Int integer_of(std::string_view key, const json& value) { return parse_integer(key, value.dump()); }

std::vector<Int> integers_of(std::string_view key, const json& value) {
  if (value.is_string()) return parse_integers(key, value.get<std::string>());
  if (!value.is_array())
    reject("{}: {} must be a list of whole numbers", key, in_quotes(value.dump()));
  std::vector<Int> values;
  for (const json& item : value) values.push_back(integer_of(key, item));
  return values;
}

const json& object_of(std::string_view key, const json& value) {
  if (!value.is_object()) reject("{}: {} must be an object", key, in_quotes(value.dump()));
  return value;
}

std::vector<ExtentRange> ranges_of(const json& value) {
  std::vector<ExtentRange> ranges;
  for (const auto& item : object_of("ranges", value).items()) {
    const std::vector<Int> ends = integers_of("ranges", item.value());
    if (ends.size() != 2)
      reject("ranges: {} must be [first, last]", in_quotes(item.value().dump()));
    ranges.push_back({parse_integer("ranges", item.key()), ends[0], ends[1]});
  }
  return ranges;
}

double number_of(std::string_view key, const json& value) {
  if (!value.is_number()) reject("{}: {} must be a number", key, in_quotes(value.dump()));
  return value;
}

bool flag_of(std::string_view key, const json& value) {
  if (!value.is_boolean()) reject("{}: {} must be true or false", key, in_quotes(value.dump()));
  return value;
}

Operand operand_of(const std::string& name, const json& value) {
  if (!value.is_object()) return {.value = number_of(name, value)};
  Operand operand;
  for (const auto& [key, item] : value.items()) {
    if (key == "dtype") {
      operand.dtype = text_of(name, item);
    } else if (key == "shape" || key == "strides") {
      (key == "shape" ? operand.shape : operand.strides) = integers_of(name, item);
    } else {
      reject("{}: {} is not dtype, shape or strides", name, in_quotes(key));
    }
  }
  return operand;
}

Pages pages_of(const json& value) {
  Pages pages;
  for (const auto& [key, item] : object_of("pages", value).items()) {
    if (key == "axis" || key == "count") {
      (key == "axis" ? pages.axis : pages.count) = integer_of(key, item);
    } else if (key == "source_index_dtype" || key == "destination_index_dtype") {
      (key.starts_with("source") ? pages.source_index_dtype : pages.destination_index_dtype) =
          text_of(key, item);
    } else if (key == "destination_extent") {
      pages.destination_extent = integer_of(key, item);
    } else {
      reject("pages: {} is not one of its fields", in_quotes(key));
    }
  }
  return pages;
}

// Returns false for any other field.
bool read_stage(const std::string& key, const json& value, Permutation& permutation) {
  const std::map<std::string_view, bool*> flags{{"conjugates", &permutation.conjugates},
                                                {"saturates", &permutation.saturates},
                                                {"in_place", &permutation.in_place}};
  if (flags.contains(key)) {
    *flags.at(key) = flag_of(key, value);
  } else if (key == "scale" || key == "bias") {
    (key == "scale" ? permutation.scale : permutation.bias) = operand_of(key, value);
  } else if (key == "fill") {
    permutation.fill = number_of(key, value);
  } else if (key == "pages") {
    permutation.pages = pages_of(value);
  } else {
    return false;
  }
  return true;
}

void read_field(const std::string& key, const json& value, Case& entry) {
  Permutation& permutation = entry.permutation;
  const std::map<std::string_view, std::string*> texts{
      {"suite", &entry.suite},
      {"name", &entry.name},
      {"dtype", &permutation.dtype},
      {"pattern", &permutation.pattern},
      {"destination_dtype", &permutation.destination_dtype},
      {"source_layout", &permutation.source_layout},
      {"destination_layout", &permutation.destination_layout}};
  const std::map<std::string_view, std::vector<Int>*> lists{
      {"shape", &permutation.shape},
      {"axes", &permutation.axes},
      {"padded_shape", &permutation.padded_shape},
      {"perm", &permutation.axes},
      {"source_strides", &permutation.source_strides},
      {"strides", &permutation.source_strides},
      {"destination_strides", &permutation.destination_strides}};
  const std::map<std::string_view, Int*> numbers{
      {"list_length", &permutation.list_length},
      {"source_alignment", &permutation.source_alignment},
      {"destination_alignment", &permutation.destination_alignment}};
  if (texts.contains(key)) {
    *texts.at(key) = text_of(key, value);
  } else if (lists.contains(key)) {
    *lists.at(key) = integers_of(key, value);
  } else if (numbers.contains(key)) {
    *numbers.at(key) = integer_of(key, value);
  } else if (key == "sizes") {
    for (const auto& item : object_of(key, value).items())
      permutation.sizes[item.key()] = integer_of(key, item.value());
  } else if (key == "ranges") {
    entry.ranges = ranges_of(value);
  } else if (!read_stage(key, value, permutation)) {
    reject("{} is not a field of a case", in_quotes(key));
  }
}

Case parse_case(const std::string& line, int number) {
  const json object = json::parse(line, nullptr, false);
  if (!object.is_object())
    reject("{} is not a JSON object; each line must hold one, in UTF-8", in_quotes(line));
  if (!object.contains("shape") && !object.contains("source_layout") &&
      !object.contains("destination_layout"))
    reject("shape: it is missing");
  for (const auto& [name, alias] : {std::pair{"axes", "perm"}, {"source_strides", "strides"}}) {
    if (object.contains(name) && object.contains(alias))
      reject("{}: '{}' is another name for it; give only one", name, alias);
  }
  Case entry{.suite = "default", .name = fmt::format("line{}", number)};
  for (const auto& item : object.items()) read_field(item.key(), item.value(), entry);
  lower(entry.permutation);
  return entry;
}

std::vector<Case> read_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) reject("{}: {}", path, system_message(errno));
  std::vector<Case> cases;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      cases.push_back(parse_case(line, number));
    } catch (const Error& error) {
      reject("{}, line {}: {}", path, number, error.what());
    }
  }
  if (cases.empty()) reject("{}: it holds no case", path);
  return cases;
}

}  // namespace

std::vector<Case> read_cases(const std::vector<std::string>& paths) {
  std::vector<Case> cases;
  for (const std::string& path : paths)
    std::ranges::move(read_file(path), std::back_inserter(cases));
  return cases;
}

}  // namespace permuted
