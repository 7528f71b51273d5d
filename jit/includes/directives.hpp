// What a source file says to the preprocessor, read with no regard for #if or comments. To find too
// much only adds a header that is not used.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace permuted {

struct HeaderName {
  std::string name;
  bool is_quoted = false;
  std::size_t position = 0;     // Of the name in the text.
  bool is_only_tested = false;  // By __has_include.
};

struct Includes {
  std::vector<HeaderName> named;      // By #include or __has_include.
  std::vector<std::string> computed;  // What follows an #include that uses a macro.
};

Includes includes_in(std::string_view text);

// Every definition of each macro, since we cannot tell which one is in force.
class Macros {
 public:
  void read_definitions(std::string_view text);

  // The headers that the text after an #include may come to name.
  [[nodiscard]] std::vector<HeaderName> headers_named_by(const std::string& text) const;

 private:
  struct Definition {
    bool takes_arguments = false;
    std::vector<std::string> parameters;
    std::string body;

    bool operator<(const Definition& other) const {
      return std::tie(body, parameters) < std::tie(other.body, other.parameters);
    }
  };

  // Each text that one more step of expansion can give.
  [[nodiscard]] std::vector<std::string> expansions_of(std::string_view text) const;

  std::map<std::string, std::set<Definition>, std::less<>> definitions_;
};

}  // namespace permuted
