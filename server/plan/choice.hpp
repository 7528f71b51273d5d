// A Choice is one way to cut a Class into blocks. The planner lists many, and prices each.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "core/problem_class.hpp"

namespace permuted {

constexpr Int kSectorBytes = 32;
constexpr Int kWarpThreads = 32;

// Their kernels are in kernels_templates/.
enum class Strategy { kTiled, kDirect, kGeneric, kTma };
inline constexpr std::array kStrategies{Strategy::kTiled, Strategy::kDirect, Strategy::kGeneric,
                                        Strategy::kTma};

std::string_view to_string(Strategy strategy);
constexpr bool can_prefetch(Strategy strategy) {
  return strategy == Strategy::kTiled || strategy == Strategy::kTma;
}
// Empty or "auto" leaves the choice to the planner.
std::optional<Strategy> parse_strategy(std::string_view text);

// Axes counted by one flat index, of which a tile holds `size` values. Tiles start `step` apart.
struct Window {
  PerAxis<int> axes;  // Innermost first. None if the tile has no such window.
  Int size = 1;
  Int step = 1;

  [[nodiscard]] bool exists() const { return !axes.empty(); }
  bool operator==(const Window&) const = default;
};

// One side of a tile: the innermost axes that it holds whole, then a window over the next ones.
struct TileSide {
  PerAxis<int> whole;
  Window window;

  bool operator==(const TileSide&) const = default;
};

// The order in which blocks take tiles. Neighbouring blocks run together, so it shapes DRAM's load.
enum class Order { kDestination, kSource, kBalanced };

struct Choice {
  Strategy strategy = Strategy::kGeneric;
  Int threads = 0;
  TileSide source;
  TileSide destination;
  // The destination's window is also the next axis of the source, so it extends source rows too.
  bool shares_window = false;
  // Blocks meet at destination addresses that are multiples of this, wherever their tiles meet.
  Int boundary_bytes = 1;
  Order order = Order::kDestination;
  Int group = 1;  // Above 1, blocks first cover squares of group x group tiles.
  // Reads draw whole 256-byte units into L2. That pays if a neighbour wants the rest in time.
  bool prefetches = false;

  // In place of the two sides, a TMA tile has an extent for each axis.
  PerAxis<Int> box;
  Int tiles_per_block = 1;
};

// One line that tells it from every other Choice for its Class.
std::string to_string(const Choice& choice);

inline bool has_axis(const PerAxis<int>& axes, int axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

// The axes 0 to count - 1.
PerAxis<int> first_axes(std::size_t count);

// The product of exact extents.
Int whole_elements(const ProblemClass& facts, const PerAxis<int>& axes);

// A fair guess at the product of extents, which is right where the Class knows them.
double typical_extent(const ProblemClass& facts, const PerAxis<int>& axes);

// The expected share of a window's steps that lies inside the tensor.
double window_fill(const ProblemClass& facts, const Window& window);

}  // namespace permuted
