#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/outputs.hpp"
#include "core/base/dtype.hpp"
#include "core/base/error.hpp"
#include "core/layout/banks.hpp"

namespace permuted {
namespace {

// Swizzled tiles mostly hold float16 or bfloat16.
constexpr Int kUsualElementBits = 16;

ParsedLayout read(const LayoutOptions& options) {
  ParsedLayout parsed = parse_layout(options.text);
  const Int given_bits = options.dtype.empty() ? 0 : 8 * parse_dtype(options.dtype).bytes;
  if (given_bits != 0 && parsed.element_bits != 0 && given_bits != parsed.element_bits) {
    reject("--dtype: {} has {} bits, but the layout's pointer is to elements of {}", options.dtype,
           given_bits, parsed.element_bits);
  }
  if (parsed.element_bits == 0)
    parsed.element_bits = given_bits != 0 ? given_bits : kUsualElementBits;
  if (!options.is_summary && parsed.layout.size() > kMaxListedOffsets) {
    reject(
        "layout: its {} offsets are over the limit of 2^20 that can be printed; --summary leaves "
        "them out",
        parsed.layout.size());
  }
  return parsed;
}

// The first mode runs down, and the others across.
void print_table(const ComposedLayout& layout, const std::vector<Int>& offsets) {
  const Int rows = layout.rank() > 1 ? layout[0].size() : 1;
  const auto [lowest, highest] = std::ranges::minmax(offsets);
  const std::size_t width = std::max(std::to_string(lowest).size(), std::to_string(highest).size());
  for (Int row = 0; row < rows; ++row) {
    for (Int index = row; index < std::ssize(offsets); index += rows)
      fmt::print("{}{:>{}}", index == row ? "" : " ", offsets[index], width);
    fmt::print("\n");
  }
  fmt::print("\n");
}

}  // namespace

void layout_command(const CommonOptions& common, const LayoutOptions& options) {
  const auto [layout, element_bits] = read(options);
  const Int cosize = layout.cosize();
  const bool is_listed = layout.size() <= kMaxListedOffsets;
  const std::vector<Int> ways =
      is_listed ? conflict_ways(layout, element_bits) : std::vector<Int>();
  Outputs outputs;
  if (!options.svg_path.empty())
    outputs.add(options.svg_path, FileKind::kPicture).write(to_svg(layout, element_bits));
  outputs.commit();
  if (outputs.use_standard_output()) return;
  if (common.json) {
    Json object{{"layout", to_string(layout)},
                {"size", layout.size()},
                {"cosize", cosize},
                {"element_bits", element_bits}};
    if (is_listed) object["conflict_ways"] = ways;
    if (!options.is_summary) object["offsets"] = list_offsets(layout);
    return fmt::print("{}\n", to_line(object));
  }
  if (!options.is_summary) print_table(layout, list_offsets(layout));
  print_field("layout", fmt::format("{}, in elements of {} bits", to_string(layout), element_bits));
  print_field("size", std::to_string(layout.size()));
  print_field("cosize", std::to_string(cosize));
  for (std::size_t mode = 0; mode < ways.size(); ++mode) {
    print_field(
        mode == 0 ? "banks" : "",
        fmt::format("a warp that reads along mode {}: {}", mode,
                    ways[mode] == 1 ? "no conflict" : fmt::format("{}-way conflict", ways[mode])));
  }
}

}  // namespace permuted
