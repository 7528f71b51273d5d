// The axes that a source row may run along. In an exact Class, whose strides are known, short rows
// join across short gaps, as for the RGB of an RGBA image. The gaps are fetched and never gathered.
//
//   r g b . r g b . r g b . r g b .      one chunk, and not four
#pragma once

#include "jit/planner/tile_rows.hpp"

namespace permuted::strategies::tiled {

// Innermost first. It starts with ProblemClass::source_chain.
PerAxis<int> row_chain(const ProblemClass& problem_class);

// The part of that chain before the first gap outside chain[first]. A window cannot span a gap.
PerAxis<int> until_next_gap(const ProblemClass& problem_class, PerAxis<int> chain,
                            std::size_t first);

// As rows_of, for a tile whose source rows may span gaps.
TileRows tile_rows(const ProblemClass& problem_class, const Choice& choice);

}  // namespace permuted::strategies::tiled
