#include "jit/strategies/tiled/source_rows.hpp"

#include <algorithm>

namespace permuted::strategies::tiled {
namespace {

// A longer row fills its chunks well enough alone.
constexpr Int kShortRowBytes = 128;
// A row may span this many times the bytes of its elements.
constexpr Int kMaxSpread = 4;

bool follows_densely(const ProblemClass& problem_class, int inner, int outer) {
  const PerAxis<Int>& strides = problem_class.source_strides;
  return strides[outer] == strides[inner] * problem_class.axes[inner].min_extent;
}

// Whether `axis` starts shortly after the end of a short row along `chain`.
bool follows_closely(const ProblemClass& problem_class, const PerAxis<int>& chain, int axis) {
  const PerAxis<Int>& strides = problem_class.source_strides;
  Int span = problem_class.element_bytes;
  for (const int inner : chain) span += (problem_class.axes[inner].min_extent - 1) * strides[inner];
  const Int gap = strides[axis] - span;
  const Int used = whole_elements(problem_class, chain) * problem_class.element_bytes;
  return span < kShortRowBytes && gap >= 0 && gap <= kSectorBytes &&
         strides[axis] <= kMaxSpread * used;
}

}  // namespace

PerAxis<int> row_chain(const ProblemClass& problem_class) {
  PerAxis<int> chain = problem_class.source_chain;
  if (problem_class.source_strides.empty() || !problem_class.source_remap.empty() ||
      problem_class.stages.in_place)
    return chain;
  for (const int axis : source_order(problem_class)) {
    if (!has_axis(chain, axis) && (follows_densely(problem_class, chain.back(), axis) ||
                                   follows_closely(problem_class, chain, axis)))
      chain.push_back(axis);
  }
  return chain;
}

PerAxis<int> until_next_gap(const ProblemClass& problem_class, PerAxis<int> chain,
                            std::size_t first) {
  std::size_t end = std::max(first + 1, problem_class.source_chain.size());
  while (end < chain.size() && follows_densely(problem_class, chain[end - 1], chain[end])) ++end;
  chain.resize(std::min(end, chain.size()));
  return chain;
}

TileRows tile_rows(const ProblemClass& problem_class, const Choice& choice) {
  const PerAxis<int>& whole = choice.source.whole;
  const Window& window = (choice.shares_window ? choice.destination : choice.source).window;
  if (whole.size() + window.axes.size() <= problem_class.source_chain.size())
    return rows_of(problem_class, choice);
  const PerAxis<Int>& strides = problem_class.source_strides;
  return rows_of(problem_class, choice,
                 window.exists()
                     ? strides[window.axes[0]]
                     : strides[whole.back()] * problem_class.axes[whole.back()].min_extent);
}

}  // namespace permuted::strategies::tiled
