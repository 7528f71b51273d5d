// A Choice is one way to cut a Class into blocks. The planner lists many, and prices each.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/classify/problem_class.hpp"

namespace permuted {

constexpr Int kWarpThreads = 32;

class Strategy;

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
enum class Order { kByDestination, kBySource, kBalanced };
inline constexpr std::array kOrders{Order::kByDestination, Order::kBySource, Order::kBalanced};

std::string_view to_string(Order order);

struct Choice {
  const Strategy* strategy = nullptr;
  Int threads = 0;
  TileSide source;
  TileSide destination;
  // The destination's window is also the next axis of the source, so it extends source rows too.
  bool shares_window = false;
  // Where two tiles meet, their blocks divide the writes at a destination address that is a
  // multiple of this.
  Int boundary_bytes = 1;
  Order order = Order::kByDestination;
  Int group = 1;  // Above 1, blocks first cover squares of group x group tiles.
  // Reads draw whole 256-byte units into L2. That pays off if a neighbouring tile reads the rest
  // before it is evicted.
  bool prefetches = false;

  // A strategy may describe its tile by an extent for each axis, in place of the two sides.
  PerAxis<Int> box;
  Int tiles_per_block = 1;

  Int store_bytes = 0;         // What a thread stores at once. Zero leaves that to the strategy.
  bool holds_fetches = false;  // Reads pass through registers on their way to shared memory.
};

using ChoiceSink = std::function<void(const Choice&)>;

// One line that tells it from every other Choice for its Class.
std::string to_string(const Choice& choice);

inline bool has_axis(const PerAxis<int>& axes, int axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

// The axes 0 to count - 1.
PerAxis<int> first_axes(std::size_t count);

// The axes along which the source moves, innermost first, as far as the Class knows. Unlike the
// source's chain, it goes on over gaps and flips.
PerAxis<int> source_order(const ProblemClass& problem_class);

// The product of exact extents.
Int whole_elements(const ProblemClass& problem_class, const PerAxis<int>& axes);

// In place: the elements that one block must hold together.
Int group_elements(const ProblemClass& problem_class);

// A fair guess at the product of extents, which is right where the Class knows them.
double typical_extent(const ProblemClass& problem_class, const PerAxis<int>& axes);

// A power of two that divides the product of extents.
Int extent_multiple(const ProblemClass& problem_class, const PerAxis<int>& axes);

// Whether the Class shows that all of a window's tiles are full.
bool divides_evenly(const ProblemClass& problem_class, const Window& window);

// The expected share of a window's steps that lies inside the tensor.
double window_fill(const ProblemClass& problem_class, const Window& window);

}  // namespace permuted
