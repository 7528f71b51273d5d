#include "core/base/architecture.hpp"

#include <array>

#include "core/base/error.hpp"

namespace permuted {
namespace {

struct Limits {
  int number;
  Int shared_kib_per_sm;
  Int threads_per_sm;
  std::string_view suffixes;
};

constexpr std::array<Limits, 11> kKnown{{{80, 164, 2048, ""},
                                         {86, 100, 1536, ""},
                                         {87, 164, 1536, ""},
                                         {88, 100, 1536, ""},
                                         {89, 100, 1536, ""},
                                         {90, 228, 2048, "a"},
                                         {100, 228, 2048, "af"},
                                         {103, 228, 2048, "af"},
                                         {110, 228, 1536, "af"},
                                         {120, 100, 1536, "af"},
                                         {121, 100, 1536, "af"}}};

// The driver keeps this much of an SM's shared memory for each block.
constexpr Int kReservedBytes = kKiB;

}  // namespace

Architecture parse_architecture(std::string_view text) {
  std::string digits(text.substr(text.starts_with("sm_") ? 3 : text.starts_with("sm") ? 2 : 0));
  std::erase(digits, '.');
  std::string known;
  for (const Limits& limits : kKnown) {
    const std::string number = std::to_string(limits.number);
    const bool has_suffix = digits.size() == number.size() + 1 && digits.starts_with(number) &&
                            limits.suffixes.find(digits.back()) != std::string_view::npos;
    if (digits == number || has_suffix) {
      const Int shared = limits.shared_kib_per_sm * kKiB;
      return {"sm_" + digits, limits.number, shared - kReservedBytes, shared,
              limits.threads_per_sm};
    }
    known += (known.empty() ? "sm_" : ", sm_") + number;
  }
  reject("arch: {} is not one of {}", in_quotes(text), known);
}

}  // namespace permuted
