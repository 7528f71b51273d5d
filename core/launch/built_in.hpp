// The built-in kernels: which there are, and how to launch one. Each takes (source pointer,
// destination pointer, boxes::Geometry).
#pragma once

#include <optional>

#include "built_in/boxes.cuh"
#include "core/launch/launch.hpp"
#include "core/lower/canonical.hpp"

namespace permuted {

struct BuiltInKind {
  const char* entry;
  Int element_bytes;
  Int destination_element_bytes;
  numbers::Format from = numbers::kNone;
  numbers::Format to = numbers::kNone;
};

inline constexpr auto kBuiltInKinds = std::to_array<BuiltInKind>({
    {"permuted_move_1", 1, 1},
    {"permuted_move_2", 2, 2},
    {"permuted_move_4", 4, 4},
    {"permuted_move_8", 8, 8},
    {"permuted_move_16", 16, 16},
    {"permuted_f32_to_f16", 4, 2, numbers::kFloat32, numbers::kFloat16},
    {"permuted_f32_to_bf16", 4, 2, numbers::kFloat32, numbers::kBfloat16},
    {"permuted_f16_to_f32", 2, 4, numbers::kFloat16, numbers::kFloat32},
    {"permuted_f16_to_bf16", 2, 2, numbers::kFloat16, numbers::kBfloat16},
    {"permuted_bf16_to_f32", 2, 4, numbers::kBfloat16, numbers::kFloat32},
    {"permuted_bf16_to_f16", 2, 2, numbers::kBfloat16, numbers::kFloat16},
});

// Its entry counts kBuiltInKinds, and fewer blocks do the same work. Nothing for a problem with a
// layout, or with a stage other than these casts.
std::optional<Launch> bind_built_in(const Canonical& problem);

}  // namespace permuted
