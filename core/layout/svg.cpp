#include <fmt/format.h>

#include <array>

#include "core/base/error.hpp"
#include "core/layout/banks.hpp"

namespace permuted {
namespace {

constexpr Int kMaxCells = Int{1} << 16;
constexpr Int kCellHeight = 20;
constexpr Int kDigitWidth = 7;
constexpr Int kKeyWidth = 22;
constexpr Int kMargin = 10;

// A hue for each 16-byte chunk of a row of banks, since swizzles move chunks, and a shade for each
// bank within it. The hues are Okabe and Ito's, which colour-blind readers can tell apart.
std::string colour_of(Int bank) {
  constexpr std::array<std::array<int, 3>, 8> kHues{{{230, 159, 0},
                                                     {86, 180, 233},
                                                     {0, 158, 115},
                                                     {240, 228, 66},
                                                     {0, 114, 178},
                                                     {213, 94, 0},
                                                     {204, 121, 167},
                                                     {130, 130, 130}}};
  const Int strength = 30 + 15 * (bank % 4);  // In percent. The rest is white.
  std::string colour = "#";
  for (const int channel : kHues.at(bank / 4))
    colour += fmt::format("{:02x}", 255 - (255 - channel) * strength / 100);
  return colour;
}

std::string label(Int centre, Int top, Int number, std::string_view colour = "#000") {
  return fmt::format(R"(<text x="{}" y="{}" fill="{}">{}</text>)", centre, top + 14, colour,
                     number);
}

std::string cell(Int left, Int top, Int width, Int bank, Int number) {
  return fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}" stroke="#fff"/>{})"
                     "\n",
                     left, top, width, kCellHeight, colour_of(bank),
                     label(left + width / 2, top, number));
}

// Only for our own text, which holds no markup.
std::string caption(Int top, std::string_view text) {
  return fmt::format(R"(<text x="{}" y="{}" text-anchor="start">{}</text>)"
                     "\n",
                     kMargin, top + 14, text);
}

Int width_of(Int number) { return kDigitWidth * std::ssize(std::to_string(number)) + 6; }

}  // namespace

std::string to_svg(const ComposedLayout& layout, Int element_bits) {
  if (layout.size() > kMaxCells)
    reject("layout: its {} cells are over the limit of 2^16 that can be drawn", layout.size());
  const std::vector<Int> offsets = list_offsets(layout);
  const Int rows = layout.rank() > 1 ? layout[0].size() : 1;
  const Int columns = layout.size() / rows;
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  const Int width = std::max({width_of(lowest), width_of(highest), width_of(columns), kCellHeight});
  const Int left = kMargin + width_of(rows);
  const Int top = kMargin + 2 * kCellHeight;
  const Int key_top = top + (rows + 1) * kCellHeight;

  const std::string title =
      fmt::format("{}, in elements of {} bits", to_string(layout), element_bits);
  std::string body = caption(kMargin, title);
  constexpr std::string_view kGrey = "#666";
  for (Int column = 0; column < columns; ++column)
    body += label(left + column * width + width / 2, top - kCellHeight, column, kGrey);
  for (Int row = 0; row < rows; ++row) {
    body += label((kMargin + left) / 2, top + row * kCellHeight, row, kGrey);
    for (Int column = 0; column < columns; ++column) {
      const Int offset = offsets[row + column * rows];
      body += cell(left + column * width, top + row * kCellHeight, width,
                   bank_of(offset, element_bits), offset);
    }
  }
  const Int key_left = kMargin + 5 * kDigitWidth;
  body += caption(key_top, "bank");
  for (Int bank = 0; bank < kBanks; ++bank)
    body += cell(key_left + bank * kKeyWidth, key_top, kKeyWidth, bank, bank);

  const Int right = std::max({left + columns * width, key_left + kBanks * kKeyWidth,
                              kMargin + std::ssize(title) * kDigitWidth});
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="monospace" font-size="11" text-anchor="middle">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n{2}</svg>\n",
      right + kMargin, key_top + kCellHeight + kMargin, body);
}

}  // namespace permuted
