#include "core/base/architecture.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/base/error.hpp"

namespace permuted {
namespace {

struct Limits {
  int number;
  Int threads_per_sm;
  Card card;
};

constexpr Card card_of(Int sm_count, Int megahertz, Int gigabytes_per_second, Int shared_kib) {
  return {sm_count, megahertz * 1000, gigabytes_per_second * 1000, shared_kib * kKiB};
}

// As its driver reports it, so that a request from one needs no second plan.
constexpr Card kH100{132, 1'980'000, 3'352'320, 228 * kKiB};

// The other speeds are from NVIDIA's data sheets. They only steer plans.
constexpr std::array<Limits, 12> kKnown{{{80, 2048, card_of(108, 1410, 2039, 164)},  // A100
                                         {86, 1536, card_of(82, 1695, 936, 100)},    // RTX 3090
                                         {87, 1536, card_of(16, 1300, 205, 164)},    // Orin
                                         {88, 1536, card_of(82, 1695, 936, 100)},    // As sm_86
                                         {89, 1536, card_of(142, 2520, 864, 100)},   // L40S
                                         {90, 2048, kH100},
                                         {100, 2048, card_of(148, 1965, 7700, 228)},  // B200
                                         {101, 1536, card_of(20, 1570, 273, 228)},    // Thor
                                         {103, 2048, card_of(148, 1965, 7700, 228)},  // As sm_100
                                         {110, 1536, card_of(20, 1570, 273, 228)},    // Thor
                                         {120, 1536, card_of(170, 2410, 1792, 100)},  // RTX 5090
                                         {121, 1536, card_of(48, 2400, 273, 100)}}};  // GB10

// For any other, the least limits that a GPU of its time has had, and a V100's or an H100's speeds.
constexpr Limits kLeastBeforeAmpere{0, 1024, card_of(80, 1530, 900, 64)};
constexpr Limits kLeastSinceAmpere{0, 1536, card_of(132, 1980, 3352, 100)};

constexpr int kVolta = 70;  // The first whose lanes can wait for each other.
constexpr int kAmpere = 80;
constexpr int kFirstWithSuffixA = 90;
constexpr int kFirstWithSuffixF = 100;

void take_figure(std::string_view name, Int figure, Int least, Int most, Int& into) {
  if (figure == 0) return;
  if (figure < least || figure > most)
    reject("card: {} is {}, which is not from {} to {}", name, figure, least, most);
  into = figure;
}

}  // namespace

std::optional<Architecture> find_architecture(std::string_view text) {
  const std::string prefix = text.starts_with("compute_") ? "compute_" : "sm_";
  std::string digits(text.substr(text.starts_with(prefix) ? prefix.size()
                                 : text.starts_with("sm") ? 2
                                                          : 0));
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
  return Architecture{prefix + digits, number, limits.threads_per_sm, limits.card,
                      known != kKnown.end()};
}

Architecture parse_architecture(std::string_view text) {
  if (std::optional<Architecture> found = find_architecture(text)) return *std::move(found);
  reject("arch: {} is not sm_70 or a later one, such as sm_80, sm_90a or sm_120", in_quotes(text));
}

// It runs on later GPUs of its major version, but a Tegra shares cubins with no other GPU.
bool runs_on(int cubin, int gpu) {
  constexpr std::array kTegras{72, 87, 88, 101, 110};
  const auto is_tegra = [&](int number) { return std::ranges::count(kTegras, number) > 0; };
  return cubin == gpu ||
         (cubin / 10 == gpu / 10 && cubin < gpu && !is_tegra(cubin) && !is_tegra(gpu));
}

Architecture with_card(Architecture architecture, const Card& card) {
  Card& own = architecture.card;
  take_figure("sm_count", card.sm_count, 1, 10'000, own.sm_count);
  take_figure("clock_khz", card.clock_khz, 1, 100'000'000, own.clock_khz);
  take_figure("memory_megabytes_per_second", card.memory_megabytes_per_second, 1, 1'000'000'000,
              own.memory_megabytes_per_second);
  take_figure("shared_bytes_per_sm", card.shared_bytes_per_sm, 32 * kKiB, 16 * kMiB,
              own.shared_bytes_per_sm);
  return architecture;
}

}  // namespace permuted
