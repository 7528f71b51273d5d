#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "core/expression/formats.hpp"
#include "core/lower/remap.hpp"

namespace permuted {

// How a kernel's source names a format.
std::string constant_of(numbers::Format format);

// The members of the struct that a kernel's template is instantiated with.
class Constants {
 public:
  void number(std::string_view name, Int value);
  void flag(std::string_view name, bool value);
  void value(std::string_view name, std::string_view expression);
  void alias(std::string_view name, std::string_view type);

  // using name = pattern<arguments..>
  template <class Arguments>
  void type(std::string_view name, std::string_view pattern, const Arguments& arguments) {
    alias(name, fmt::format("{}<{}>", pattern, fmt::join(arguments, ", ")));
  }

  void layout(std::string_view name, const Modes& modes);
  void remap(std::string_view name, const Remap& remap);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace permuted
