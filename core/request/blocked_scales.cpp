#include "core/request/blocked_scales.hpp"

#include "core/base/error.hpp"
#include "core/base/integers.hpp"

namespace permuted {
namespace {

constexpr Int kTileRows = 128;
constexpr Int kTileColumns = 4;
constexpr std::string_view kPlain = "... (down quarter row) (across column)";
constexpr std::string_view kBlocked = "... (down across row quarter column)";

}  // namespace

bool has_blocked_scales(const Permutation& permutation) {
  return permutation.source_layout == kBlockedScales ||
         permutation.destination_layout == kBlockedScales;
}

Permutation without_blocked_scales(const Permutation& permutation) {
  const bool packs = permutation.destination_layout == kBlockedScales;
  const std::string_view field = packs ? "destination_layout" : "source_layout";
  const std::size_t rank = permutation.shape.size();
  if (rank < 2)
    reject("{}: {} needs a shape of (rows, columns), after any batch axes", field, kBlockedScales);
  if (!permutation.axes.empty() || !permutation.pattern.empty() || !permutation.sizes.empty() ||
      !permutation.padded_shape.empty() ||
      !(packs ? permutation.source_layout : permutation.destination_layout).empty() ||
      (!packs && (!permutation.source_strides.empty() || permutation.pages))) {
    reject("{}: {} sets the order and the padding itself, and is read only as dense memory", field,
           kBlockedScales);
  }
  Permutation spelled = permutation;
  const Int down = ceil_div(permutation.shape[rank - 2], kTileRows);
  const Int across = ceil_div(permutation.shape[rank - 1], kTileColumns);
  spelled.source_layout = spelled.destination_layout = "";
  spelled.pattern = fmt::format("{} -> {}", packs ? kPlain : kBlocked, packs ? kBlocked : kPlain);
  spelled.sizes = {
      {"down", down}, {"across", across}, {"quarter", 4}, {"row", 32}, {"column", kTileColumns}};
  std::vector<Int>& padded = packs ? spelled.padded_shape : spelled.shape;
  padded.assign(permutation.shape.begin(), permutation.shape.end() - 2);
  if (packs) {
    padded.insert(padded.end(), {down * kTileRows, across * kTileColumns});
  } else {
    padded.push_back(saturating_product(down * kTileRows, across * kTileColumns));
  }
  return spelled;
}

}  // namespace permuted
