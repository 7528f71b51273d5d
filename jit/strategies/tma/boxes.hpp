// Plans the TMA kernels: which Classes they serve, with which tiles, and how those lie in shared
// memory.
#pragma once

#include <array>

#include "core/base/architecture.hpp"
#include "core/launch/kernel_config.hpp"
#include "jit/planner/tile_rows.hpp"

namespace permuted::strategies::tma {

// Mirrors BoxImage in kernels_templates/common/box_image.cuh.
struct BoxImage {
  MapConfig map;
  Int column_bytes = 0;
  Int column_pitch = 0;
  Int bytes = 0;
};

struct Images {
  bool transposes = false;
  bool has_row_ends = false;  // Destination rows may end inside a chunk.
  BoxImage source;
  BoxImage destination;
  Int second_buffer = 0;  // Where a transpose keeps the destination's image.
  Int shared_bytes = 0;
};

// The rule by which TMA cannot serve this Class, if there is one.
std::optional<std::string> why_no_boxes(const ProblemClass& problem_class,
                                        const Architecture& architecture);

void list_boxes(const Strategy& strategy, const ProblemClass& problem_class,
                const ChoiceSink& sink);

Images plan_images(const ProblemClass& problem_class, const Choice& choice);

}  // namespace permuted::strategies::tma
