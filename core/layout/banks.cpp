#include "core/layout/banks.hpp"

#include <array>
#include <bit>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr Int kBankBits = 32;
constexpr Int kWidestElementBits = 128;

// The shift rounds negative offsets down.
Int word_of(Int offset, Int element_bits) {
  if (element_bits < 1 || element_bits > kWidestElementBits ||
      !std::has_single_bit(static_cast<std::uint64_t>(element_bits))) {
    reject("element_bits: {} must be a power of two up to {}", element_bits, kWidestElementBits);
  }
  return static_cast<Int>((static_cast<__int128>(offset) * element_bits) >> 5);
}

// Lanes that read the same word share a pass. Wide elements are aligned, so it is enough to count
// the conflicts of their first words.
Int passes_for(std::vector<Int>& words) {
  std::ranges::sort(words);
  words.erase(std::unique(words.begin(), words.end()), words.end());
  std::array<Int, kBanks> load{};
  for (const Int word : words) ++load.at(word & (kBanks - 1));
  return std::ranges::max(load);
}

}  // namespace

std::vector<Int> list_offsets(const ComposedLayout& layout) {
  const Int size = layout.size();
  if (size > kMaxListedOffsets)
    reject("layout: its {} offsets are over the limit of 2^20 that can be listed", size);
  std::vector<Int> offsets(size);
  for (Int i = 0; i < size; ++i) offsets[i] = layout(i);
  return offsets;
}

Int bank_of(Int offset, Int element_bits) { return word_of(offset, element_bits) & (kBanks - 1); }

std::vector<Int> conflict_ways(const ComposedLayout& layout, Int element_bits) {
  const std::vector<Int> offsets = list_offsets(layout);
  // Wide reads are served a part of the warp at a time.
  const Int lanes = kBanks * kBankBits / std::clamp(element_bits, kBankBits, kWidestElementBits);
  std::vector<Int> ways;
  Int before = 1;  // The size of the earlier modes.
  for (std::size_t mode = 0; mode < layout.rank(); ++mode) {
    const Int extent = layout[mode].size();
    Int worst = 1;
    for (Int first = 0; first < std::ssize(offsets); first += lanes) {
      std::vector<Int> words;
      for (Int turn = first; turn < std::min(first + lanes, std::ssize(offsets)); ++turn) {
        const Int other = turn / extent;
        const Int index = other % before + (turn % extent + other / before * extent) * before;
        words.push_back(word_of(offsets[index], element_bits));
      }
      worst = std::max(worst, passes_for(words));
    }
    ways.push_back(worst);
    before *= extent;
  }
  return ways;
}

}  // namespace permuted
