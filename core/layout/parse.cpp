//   text    = layout | swizzle | outer ["o" middle] "o" layout
//   outer   = swizzle | layout
//   middle  = integer | NAME "[" BITS "b]" "(" .. ")"
//   layout  = tuple [":" tuple]
//   swizzle = "SW_3_4_3" | "Swizzle(3,4,3)" | "Swizzle<3,4,3>" | "Sw<3,4,3>" | "S<3,4,3>"
#include <cctype>
#include <charconv>

#include "core/base/error.hpp"
#include "core/layout/modes.hpp"

namespace permuted {
namespace {

constexpr std::size_t kMaxLayoutBytes = 4096;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  ParsedLayout parse() {
    ParsedLayout parsed = sees_letter() ? after_swizzle(swizzle()) : after_layout(layout());
    skip_spaces();
    if (!rest_.empty()) expected("the end");
    return parsed;
  }

 private:
  ParsedLayout after_layout(const Layout& first) {
    if (!take("o")) return {first};
    return {composed(first)};
  }

  ParsedLayout after_swizzle(const Swizzle& swizzle) {
    if (!take("o")) return {ComposedLayout(swizzle, 0, Layout(swizzle.size()))};
    if (!sees_letter()) return {composed(swizzle)};
    const Int bits = pointer_bits();
    require("o");
    return {ComposedLayout(swizzle.bytes_to_elements(bits), 0, layout()), bits};
  }

  ComposedLayout composed(const ComposedLayout::Outer& outer) {
    const IntTuple first = tuple(0);
    if (!first.is_tuple() && take("o")) return {outer, first.value(), layout()};
    return {outer, 0, with_stride(first)};
  }

  Swizzle swizzle() {
    if (take("SW_")) return swizzle_fields("_", "");
    if (take("Swizzle(")) return swizzle_fields(",", ")");
    if (take("Swizzle<") || take("Sw<") || take("S<")) return swizzle_fields(",", ">");
    expected("a shape such as (8,64), or a swizzle such as SW_3_4_3");
  }

  Swizzle swizzle_fields(std::string_view separator, std::string_view end) {
    const auto field = [&](std::string_view after) {
      const auto value = static_cast<int>(std::clamp<Int>(integer(), -kMiB, kMiB));
      require(after);
      return value;
    };
    return {field(separator), field(separator), field(end)};
  }

  // Accepts only an unset pointer, since a real address would shift the pattern by its low bits.
  Int pointer_bits() {
    if (!take("smem_ptr[")) expected("an offset, a shape, or smem_ptr[16b](unset)");
    const Int bits = integer();
    require("b]");
    require("(unset)");
    return bits;
  }

  Layout layout() { return with_stride(tuple(0)); }
  Layout with_stride(const IntTuple& shape) {
    return take(":") ? Layout(shape, tuple(0)) : Layout(shape);
  }

  IntTuple tuple(Int depth) {  // NOLINT(misc-no-recursion): one level for each of nesting
    if (!take("(")) return integer();
    if (depth == kMaxLayoutDepth)
      reject("layout: its nesting is over the limit of {}", kMaxLayoutDepth);
    std::vector<IntTuple> items;
    while (!take(")")) {
      items.push_back(tuple(depth + 1));
      if (take(",")) continue;
      if (!take(")")) expected("',' or ')'");
      break;
    }
    return IntTuple(std::move(items));
  }

  // C++ CuTe marks a constant with an underscore.
  Int integer() {
    take("_");
    Int value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error == std::errc::result_out_of_range) expected("a number below 2^62");
    if (error != std::errc()) expected("a number");
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool sees_letter() {
    skip_spaces();
    return !rest_.empty() && std::isalpha(static_cast<unsigned char>(rest_[0])) != 0;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) expected(fmt::format("'{}'", token));
  }

  [[noreturn]] void expected(std::string_view what) const {
    reject("layout: {} needs {} at column {}, but has {}", in_quotes(text_), what,
           text_.size() - rest_.size() + 1, rest_.empty() ? "nothing more" : in_quotes(rest_));
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

ParsedLayout parse_layout(std::string_view text) {
  if (text.size() > kMaxLayoutBytes)
    reject("layout: {} bytes is over the limit of {}", text.size(), kMaxLayoutBytes);
  return Parser(text).parse();
}

}  // namespace permuted
