#include "core/request/pattern.hpp"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <utility>
#include <vector>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr std::string_view kEllipsis = "...";
constexpr Int kUnknown = -1;

using Term = PatternTerm;

bool is_bare_ellipsis(const Term& term) {
  return !term.parenthesised && term.words[0] == kEllipsis;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Bytes above ASCII are let through, since Python names may hold any letter.
bool is_word_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

std::string_view leading_word(std::string_view text) {
  if (text.starts_with(kEllipsis)) return kEllipsis;
  const auto* end = std::find_if_not(text.begin(), text.end(), is_word_character);
  if (end == text.begin()) {
    reject("pattern: {} is not allowed; use names, numbers, parentheses and '...'",
           in_quotes(text.substr(0, 1)));
  }
  return {text.begin(), end};
}

std::vector<Term> parse_side(std::string_view text) {
  std::vector<Term> terms;
  bool open = false;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    std::size_t length = 1;
    if (c == '(' || c == ')') {
      if (open == (c == '('))
        reject("pattern: {} has nested or unmatched parentheses", in_quotes(text));
      open = !open;
      if (open) terms.push_back({.words = {}, .parenthesised = true});
    } else if (std::isspace(static_cast<unsigned char>(c)) == 0) {
      if (!open) terms.emplace_back();
      terms.back().words.push_back(leading_word(text.substr(at)));
      length = terms.back().words.back().size();
    }
    at += length;
  }
  if (open) reject("pattern: {} has a '(' that is never closed", in_quotes(text));
  return terms;
}

Int parse_number(std::string_view word) {
  Int number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end() || number < 1) {
    reject("pattern: {} is neither a name nor a positive number", in_quotes(word));
  }
  return number;
}

class Resolver {
 public:
  Resolver(std::span<const Int> shape, const std::map<std::string, Int>& sizes)
      : shape_(shape), sizes_(sizes) {}

  Rearrangement resolve(const std::vector<Term>& left, const std::vector<Term>& right) {
    const Int ellipsis_rank = rank_of_ellipsis(left);
    for (const Term& term : left) {
      if (is_bare_ellipsis(term)) {
        add_source_ellipsis(ellipsis_rank);
      } else {
        add_source_term(term);
      }
    }
    for (const Term& term : right) add_result_term(term);
    check_all_used();
    return std::move(out_);
  }

 private:
  struct Name {
    Rearrangement::Group axes;  // One axis, or any number for the ellipsis.
    bool in_result = false;
  };

  [[nodiscard]] Int rank_of_ellipsis(const std::vector<Term>& left) const {
    const Int ellipses = std::ranges::count_if(left, is_bare_ellipsis);
    const Int named = std::ssize(left) - ellipses;
    if (ellipses == 0 ? named != std::ssize(shape_) : named > std::ssize(shape_)) {
      reject("pattern: the left side has {}{} axes, but the shape ({}) has {}",
             ellipses == 0 ? "" : "at least ", named, fmt::join(shape_, ", "), shape_.size());
    }
    return std::ssize(shape_) - named;
  }

  int add_axis(Int extent) {
    out_.extents.push_back(extent);
    return static_cast<int>(out_.extents.size()) - 1;
  }

  Name& declare(std::string_view word) {
    if (word.starts_with('_') || word.ends_with('_')) {
      reject("pattern: the name {} may not start or end with '_'", in_quotes(word));
    }
    const auto [entry, is_new] = names_.try_emplace(word);
    if (!is_new) reject("pattern: {} appears twice on the left side", in_quotes(word));
    return entry->second;
  }

  [[nodiscard]] Int given_size(std::string_view word) const {
    const auto entry = sizes_.find(std::string(word));
    if (entry == sizes_.end()) return kUnknown;
    if (entry->second < 0)
      reject("sizes: {} is {}, but may not be negative", in_quotes(word), entry->second);
    return entry->second;
  }

  void add_source_ellipsis(Int rank) {
    Name& name = declare(kEllipsis);
    for (Int i = 0; i < rank; ++i) {
      name.axes.push_back(add_axis(shape_[out_.source.size()]));
      out_.source.push_back({name.axes.back()});
    }
  }

  void add_source_term(const Term& term) {
    Rearrangement::Group group;
    for (const std::string_view word : term.words) {
      if (word == kEllipsis) reject("pattern: '...' may not be in parentheses on the left side");
      if (!is_digit(word[0])) {
        group.push_back(add_axis(given_size(word)));
        declare(word).axes = {group.back()};
      } else if (parse_number(word) != 1) {
        reject("pattern: {} on the left side would be dropped; give it a name and a size", word);
      }
    }
    infer_extent(term, group);
    out_.source.push_back(group);
  }

  void infer_extent(const Term& term, const Rearrangement::Group& group) {
    const std::size_t axis = out_.source.size();
    const Int extent = shape_[axis];
    const auto text = [&] { return in_quotes(fmt::format("{}", fmt::join(term.words, " "))); };
    Int known = 1;
    Int* unknown = nullptr;
    for (const int member : group) {
      if (out_.extents[member] != kUnknown) {
        known = saturating_product(known, out_.extents[member]);
      } else if (std::exchange(unknown, &out_.extents[member]) != nullptr) {
        reject("sizes: more than one axis of {} has no size; only one can be inferred", text());
      }
    }
    if (unknown == nullptr) {
      if (known != extent)
        reject<SizesDoNotFit>("sizes: {} makes {}, but axis {} has extent {}", text(), known, axis,
                              extent);
    } else if (known == 0 || extent % known != 0) {
      reject<SizesDoNotFit>("sizes: axis {} has extent {}, which {} in {} does not divide", axis,
                            extent, known, text());
    } else {
      *unknown = extent / known;
    }
  }

  void add_result_term(const Term& term) {
    Rearrangement::Group group;
    for (const std::string_view word : term.words) {
      const Rearrangement::Group axes = result_axes(word);
      group.insert(group.end(), axes.begin(), axes.end());
    }
    if (!is_bare_ellipsis(term)) {
      out_.result.push_back(group);
      return;
    }
    for (const int axis : group) out_.result.push_back({axis});
  }

  Rearrangement::Group result_axes(std::string_view word) {
    if (is_digit(word[0])) return {add_axis(parse_number(word))};
    if (!names_.contains(word)) {
      if (word == kEllipsis) reject("pattern: '...' is on the right side, but not on the left");
      const Int size = given_size(word);
      if (size == kUnknown)
        reject("sizes: {} is only on the right side, so it needs a size", in_quotes(word));
      declare(word).axes = {add_axis(size)};
    }
    Name& name = names_.at(word);
    if (std::exchange(name.in_result, true))
      reject("pattern: {} appears twice on the right side", in_quotes(word));
    return name.axes;
  }

  void check_all_used() const {
    for (const auto& [word, name] : names_) {
      if (!name.in_result)
        reject("pattern: {} is missing on the right side; no axis may be dropped", in_quotes(word));
    }
    for (const auto& [word, size] : sizes_) {
      if (word == kEllipsis || !names_.contains(word)) {
        reject("sizes: {} is not an axis of the pattern", in_quotes(word));
      }
    }
  }

  std::span<const Int> shape_;
  const std::map<std::string, Int>& sizes_;
  std::map<std::string_view, Name> names_;
  Rearrangement out_;
};

}  // namespace

Rearrangement rearrange_by_axes(std::span<const Int> shape, std::span<const Int> axes) {
  const Int rank = std::ssize(shape);
  const bool implied = axes.empty() && rank <= 2;
  if (!implied && std::ssize(axes) != rank) {
    reject("axes: ({}) has {} entries, but the shape ({}) needs {}{}", fmt::join(axes, ", "),
           axes.size(), fmt::join(shape, ", "), rank,
           axes.empty() ? "; only a matrix can be transposed without axes or a pattern" : "");
  }
  Rearrangement out;
  out.extents.assign(shape.begin(), shape.end());
  PerAxis<bool> seen(rank, false);
  for (int i = 0; i < rank; ++i) {
    const Int given = implied ? rank - 1 - i : axes[i];
    if (given < -rank || given >= rank) {
      reject("axes: {} is out of range; at rank {} an axis is {} to {}", given, rank, -rank,
             rank - 1);
    }
    const auto axis = static_cast<int>(given < 0 ? given + rank : given);
    if (std::exchange(seen[axis], true)) {
      reject("axes: axis {} is repeated in ({}); each must appear once", axis,
             fmt::join(axes, ", "));
    }
    out.source.push_back({i});
    out.result.push_back({axis});
  }
  return out;
}

std::array<std::vector<PatternTerm>, 2> parse_pattern(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    reject("pattern: {} bytes is over the limit of {}", pattern.size(), kMaxPatternBytes);
  }
  const std::size_t arrow = pattern.find("->");
  if (arrow == std::string_view::npos || arrow != pattern.rfind("->")) {
    reject("pattern: {} must have exactly one '->'", in_quotes(pattern));
  }
  return {parse_side(pattern.substr(0, arrow)), parse_side(pattern.substr(arrow + 2))};
}

Rearrangement rearrange_by_pattern(std::span<const Int> shape, std::string_view pattern,
                                   const std::map<std::string, Int>& sizes) {
  const auto [left, right] = parse_pattern(pattern);
  return Resolver(shape, sizes).resolve(left, right);
}

}  // namespace permuted
