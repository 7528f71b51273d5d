#include "jit/codegen/constants.hpp"

namespace permuted {

std::string constant_of(numbers::Format format) {
  constexpr std::array<std::string_view, numbers::kFormatCount> kNames{
      "None",  "Float64", "Float32", "Float16", "Bfloat16", "E4M3",   "E5M2",   "Uint8", "Int8",
      "Int32", "Bool",    "Int16",   "Int64",   "Uint16",   "Uint32", "Uint64", "E8M0"};
  if (format == numbers::kExact) return "numbers::kExact";
  return fmt::format("Format::k{}", kNames.at(format));
}

void Constants::number(std::string_view name, Int value) {
  text_ +=
      fmt::format("  static constexpr {} {} = {};\n", value < 0 ? "int" : "unsigned", name, value);
}
void Constants::flag(std::string_view name, bool value) {
  text_ += fmt::format("  static constexpr bool {} = {};\n", name, value);
}
void Constants::value(std::string_view name, std::string_view expression) {
  text_ += fmt::format("  static constexpr auto {} = {};\n", name, expression);
}
void Constants::alias(std::string_view name, std::string_view type) {
  text_ += fmt::format("  using {} = {};\n", name, type);
}
void Constants::layout(std::string_view name, const Modes& modes) {
  std::vector<std::string> arguments;
  for (const Mode& mode : modes)
    arguments.push_back(fmt::format("Mode<{}, {}>", mode.extent, mode.stride));
  type(name, "StaticLayout", arguments);
}

void Constants::remap(std::string_view name, const Remap& remap) {
  std::vector<std::string> steps;
  for (const auto& [offset, modes, swizzle] : remap.steps) {
    std::string digits;
    for (const Mode& mode : modes)
      digits += fmt::format(", Digit<{}, {}>", mode.extent, mode.stride);
    steps.push_back(fmt::format("RemapStep<{}, Swizzle<{}, {}, {}>{}>", offset, swizzle.bits(),
                                swizzle.base(), swizzle.shift(), digits));
  }
  type(name, "Remap", steps);
}

}  // namespace permuted
