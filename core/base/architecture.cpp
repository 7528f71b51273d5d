#include "core/base/architecture.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/base/error.hpp"

namespace permuted {
namespace {

struct Limits {
  int number;
  Int shared_kib_per_sm;
  Int threads_per_sm;
};

constexpr std::array<Limits, 12> kKnown{{{80, 164, 2048},
                                         {86, 100, 1536},
                                         {87, 164, 1536},
                                         {88, 100, 1536},
                                         {89, 100, 1536},
                                         {90, 228, 2048},
                                         {100, 228, 2048},
                                         {101, 228, 1536},
                                         {103, 228, 2048},
                                         {110, 228, 1536},
                                         {120, 100, 1536},
                                         {121, 100, 1536}}};

// For any other, the least that a GPU of its time has had.
constexpr Limits kLeastBeforeAmpere{0, 64, 1024};
constexpr Limits kLeastSinceAmpere{0, 100, 1536};

constexpr int kVolta = 70;  // The first whose lanes can wait for each other.
constexpr int kAmpere = 80;
constexpr int kFirstWithSuffixA = 90;
constexpr int kFirstWithSuffixF = 100;

// The driver keeps this much of an SM's shared memory for each block.
constexpr Int kReservedBytes = kKiB;

}  // namespace

std::optional<Architecture> find_architecture(std::string_view text) {
  std::string digits(text.substr(text.starts_with("sm_") ? 3 : text.starts_with("sm") ? 2 : 0));
  std::erase(digits, '.');
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const std::string plain = std::to_string(number);
  const bool is_well_formed = digits == plain ||
                              (number >= kFirstWithSuffixA && digits == plain + "a") ||
                              (number >= kFirstWithSuffixF && digits == plain + "f");
  if (!is_well_formed || number < kVolta || plain.size() > 3) return std::nullopt;
  const auto* known = std::ranges::find(kKnown, number, &Limits::number);
  const Limits& limits = known != kKnown.end() ? *known
                         : number < kAmpere    ? kLeastBeforeAmpere
                                               : kLeastSinceAmpere;
  const Int shared = limits.shared_kib_per_sm * kKiB;
  return Architecture{"sm_" + digits,          number,
                      shared - kReservedBytes, shared,
                      limits.threads_per_sm,   known != kKnown.end()};
}

Architecture parse_architecture(std::string_view text) {
  if (std::optional<Architecture> found = find_architecture(text)) return *std::move(found);
  reject("arch: {} is not sm_70 or a later one, such as sm_80, sm_90a or sm_120", in_quotes(text));
}

}  // namespace permuted
