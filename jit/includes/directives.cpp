#include "jit/includes/directives.hpp"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <optional>

namespace permuted {
namespace {

constexpr std::string_view kBlanks = " \t";
constexpr std::size_t kNowhere = std::string_view::npos;
// A macro may refer to itself, so the search has limits. No header's name needs more.
constexpr std::size_t kMaxExpansions = 256;
constexpr std::size_t kMaxTextBytes = 1024;

bool is_word_character(char each) {
  return std::isalnum(static_cast<unsigned char>(each)) != 0 || each == '_';
}

std::string_view word_at(std::string_view text, std::size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  return {text.begin(), std::ranges::find_if_not(text, is_word_character)};
}

// Calls `visit` with the position of the first thing after each such directive.
template <class Visit>
void for_each_directive(std::string_view text, std::string_view word, const Visit& visit) {
  for (std::size_t hash = text.find('#'); hash != kNowhere; hash = text.find('#', hash + 1)) {
    const std::size_t start = text.find_first_not_of(kBlanks, hash + 1);
    if (word_at(text, start) != word) continue;
    if (const std::size_t at = text.find_first_not_of(kBlanks, start + word.size()); at != kNowhere)
      visit(at);
  }
}

// With the lines that it continues on, and without comments.
std::string rest_of_line(std::string_view text, std::size_t at) {
  std::string line;
  for (; at < text.size() && text[at] != '\n' && line.size() < kMaxTextBytes; ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("//")) break;
    if (rest.starts_with("/*")) {
      at += std::min(rest.substr(0, kMaxTextBytes).find("*/"), rest.size()) + 1;
    } else if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) {
      at = text.find('\n', at);
    } else {
      line += text[at];
    }
  }
  return boost::trim_copy(line);
}

std::optional<HeaderName> header_name_at(std::string_view text, std::size_t at) {
  if (at >= text.size() || (text[at] != '"' && text[at] != '<')) return std::nullopt;
  const std::size_t close = text.substr(0, at + kMaxTextBytes).find_first_of("\">\n", at + 1);
  if (close == kNowhere || text[close] == '\n') return std::nullopt;
  return HeaderName{std::string(text.substr(at + 1, close - at - 1)), text[at] == '"', at + 1};
}

// Reads a list in parentheses that starts at `at`, and moves `at` past it.
std::optional<std::vector<std::string>> read_list(std::string_view text, std::size_t& at) {
  if (at >= text.size() || text[at] != '(') return std::nullopt;
  std::vector<std::string> items(1);
  for (int depth = 0; ++at < text.size();) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (depth < 0) {
      ++at;
      for (std::string& item : items) boost::trim(item);
      return items;
    }
    depth == 0 && text[at] == ',' ? void(items.emplace_back()) : items.back().push_back(text[at]);
  }
  return std::nullopt;
}

std::string substitute(std::string_view body, const std::vector<std::string>& parameters,
                       const std::vector<std::string>& arguments) {
  std::string result;
  for (std::size_t at = 0; at < body.size();) {
    if (result.ends_with('#') && kBlanks.find(body[at]) != kNowhere) {
      ++at;
      continue;
    }
    if (body.substr(at).starts_with("##")) {
      boost::trim_right(result);
      at = body.find_first_not_of(kBlanks, at + 2);
      continue;
    }
    const std::string_view word = word_at(body, at);
    const std::size_t index =
        std::ranges::find(parameters, word == "__VA_ARGS__" ? "..." : word) - parameters.begin();
    if (word.empty() || index >= std::min(parameters.size(), arguments.size())) {
      result += word.empty() ? body.substr(at, 1) : word;
    } else if (result.ends_with('#')) {
      result.back() = '"';
      result += arguments[index] + '"';
    } else {
      result += arguments[index];
    }
    at += std::max<std::size_t>(word.size(), 1);
  }
  return result;
}

}  // namespace

Includes includes_in(std::string_view text) {
  Includes found;
  for_each_directive(text, "include", [&](std::size_t at) {
    if (std::optional<HeaderName> header = header_name_at(text, at)) {
      found.named.push_back(*std::move(header));
    } else if (!word_at(text, at).empty() || text[at] == '/') {
      found.computed.push_back(rest_of_line(text, at));
    }
  });
  constexpr std::string_view kTest = "__has_include";
  for (std::size_t at = text.find(kTest); at != kNowhere; at = text.find(kTest, at + 1)) {
    if (std::optional<HeaderName> header =
            header_name_at(text, text.find_first_not_of(" \t(", at + kTest.size()))) {
      header->is_only_tested = true;
      found.named.push_back(*std::move(header));
    }
  }
  std::ranges::sort(found.named, {}, &HeaderName::position);
  return found;
}

void Macros::read_definitions(std::string_view text) {
  for_each_directive(text, "define", [&](std::size_t start) {
    const std::string line = rest_of_line(text, start);
    const std::string name(word_at(line, 0));
    std::size_t at = name.size();
    const std::optional<std::vector<std::string>> parameters = read_list(line, at);
    definitions_[name].insert({parameters.has_value(),
                               parameters.value_or(std::vector<std::string>()),
                               boost::trim_copy(line.substr(std::min(at, line.size())))});
  });
}

std::vector<std::string> Macros::expansions_of(std::string_view text) const {
  std::vector<std::string> results;
  for (std::size_t at = 0; at < text.size() && results.size() < kMaxExpansions;) {
    const std::string_view word = word_at(text, at);
    const std::string before(text.substr(0, at));
    at += std::max<std::size_t>(word.size(), 1);
    const auto macro = definitions_.find(word);
    if (word.empty() || macro == definitions_.end()) continue;
    for (const auto& [takes_arguments, parameters, body] : macro->second) {
      std::size_t end = takes_arguments ? text.find_first_not_of(kBlanks, at) : at;
      const auto arguments = takes_arguments ? read_list(text, end) : std::vector<std::string>();
      if (arguments)
        results.push_back(before +
                          substitute(body, parameters, *arguments).append(text.substr(end)));
    }
  }
  return results;
}

std::vector<HeaderName> Macros::headers_named_by(const std::string& text) const {
  std::vector<HeaderName> headers;
  std::vector<std::string> texts{text};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (std::optional<HeaderName> header = header_name_at(texts[i], 0))
      headers.push_back(*std::move(header));
    for (std::string& next : expansions_of(texts[i])) {
      if (texts.size() < kMaxExpansions && next.size() <= kMaxTextBytes &&
          std::ranges::count(texts, next) == 0)
        texts.push_back(std::move(next));
    }
  }
  return headers;
}

}  // namespace permuted
