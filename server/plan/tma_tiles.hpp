// Plans the TMA kernels: which Classes they serve, with which tiles, and how those lie in shared
// memory.
#pragma once

#include <array>

#include "server/plan/candidates.hpp"
#include "server/plan/grid.hpp"
#include "server/plan/tile_rows.hpp"

namespace permuted {

// Mirrors TileImage in kernels_templates/tma_tile.cuh.
struct TileImage {
  MapRecipe map;
  Int column_bytes = 0;
  Int column_pitch = 0;
  Int bytes = 0;
};

struct TmaTile {
  bool transposes = false;
  bool has_row_ends = false;  // Destination rows may end inside a chunk.
  TileImage source;
  TileImage destination;
  Int second_buffer = 0;  // Where a transpose keeps the destination's image.
  Int shared_bytes = 0;
};

// The rule by which TMA cannot serve this Class, if there is one.
std::optional<std::string> why_not_tma(const ProblemClass& facts, const Architecture& architecture);

void list_tma_tiles(const ProblemClass& facts, const ChoiceSink& sink);

TmaTile plan_tma_tile(const ProblemClass& facts, const Choice& choice);

}  // namespace permuted
