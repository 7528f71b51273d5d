#include "core/tma/block.hpp"

#include <fmt/format.h>

#include "core/layout/modes.hpp"
#include "core/tma/limits.hpp"

namespace permuted::tma {
namespace {

constexpr std::string_view kBlockText = R"(#include <permuted/intrinsics.cuh>

// A ({extents}) block of {element_bytes}-byte elements. In shared memory it is {layout}.
// Coordinates count elements, outermost first. The last must be a multiple of {start_multiple}.
namespace {name} {{

namespace tma = ::permuted::device::tma;

constexpr unsigned kSharedBytes = {shared_bytes};
constexpr unsigned kSharedAlignment = {shared_alignment};

// For one thread, which arrives at the barrier. The block is there when the barrier's phase ends.
__device__ inline void load(void* shared, const tma::TensorMap& map, tma::Barrier& barrier, {starts}) {{
  barrier.arrive_and_expect({moved_bytes});
{loops}tma::load(static_cast<char*>(shared){place}, map, barrier, {coordinates});
}}

// For one thread, after each writer's tma::fence() and a barrier. Keep the buffer until
// tma::wait_for_store_reads().
__device__ inline void store(const tma::TensorMap& map, const void* shared, {starts}) {{
{loops}tma::store(map, static_cast<const char*>(shared){place}, {coordinates});
  tma::commit_stores();
}}

// Of an element of the block, in elements from the start of the buffer.
__device__ constexpr unsigned offset({indices}) {{
  return ::permuted::device::Swizzle<{bits}, {base}, {shift}>::apply({terms});
}}

}}  // namespace {name}
)";

// The parts of the source that have something for each axis.
struct Pieces {
  std::vector<std::string> extents, starts, coordinates, indices, terms;
  std::string loops = "  ";
  std::string place;
  Int moved_bytes = 0;
};

Pieces pieces_of(const Block& block) {
  Pieces pieces{.moved_bytes = block.element_bytes};
  std::string indent = "  ";
  for (std::size_t i = 0; i < block.axes.size(); ++i) {
    const auto [box, stride, boxes, box_stride] = block.axes[i];
    pieces.moved_bytes *= box * boxes;
    pieces.extents.push_back(std::to_string(box * boxes));
    pieces.starts.push_back(fmt::format("int start{}", i));
    pieces.indices.push_back(fmt::format("unsigned i{}", i));
    if (boxes == 1) {
      pieces.coordinates.push_back(fmt::format("start{}", i));
      pieces.terms.push_back(fmt::format("i{} * {}", i, stride));
      continue;
    }
    pieces.coordinates.push_back(fmt::format("start{0} + box{0} * {1}", i, box));
    pieces.terms.push_back(
        fmt::format("i{0} % {1} * {2} + i{0} / {1} * {3}", i, box, stride, box_stride));
    indent += "  ";
    pieces.loops +=
        fmt::format("for (int box{0} = 0; box{0} < {1}; ++box{0})\n{2}", i, boxes, indent);
    pieces.place += fmt::format(" + box{} * {}", i, box_stride * block.element_bytes);
  }
  std::ranges::reverse(pieces.coordinates);
  return pieces;
}

}  // namespace

// Boxes follow each other down the rows first, so that each column of boxes is one tall tile.
Block lay_out_block(const TensorMapArguments& map, const std::vector<Int>& extents) {
  const Int bits = bits_of(map.data_type);
  const Int span = span_of(map.swizzle);
  Block block{.element_bytes = bits / 8,
              .axes = std::vector<BlockAxis>(extents.size()),
              .swizzle = Swizzle(map.swizzle, 4, 3).bytes_to_elements(bits),
              .shared_alignment = std::max(kSharedAlignmentBytes, span * kSwizzleRows)};
  Int elements = 1;
  for (std::size_t dim = 0; dim < extents.size(); ++dim) {
    const std::size_t axis = extents.size() - 1 - dim;
    block.axes[axis] = {map.box[dim], elements, extents[axis] / map.box[dim]};
    // A swizzled row takes a whole span, even if it is narrower.
    elements *= dim == 0 ? std::max(map.box[0], span / block.element_bytes) : map.box[dim];
  }
  const auto stack = [&](BlockAxis& axis) {
    if (axis.boxes == 1) return;
    axis.box_stride = round_up(elements, kSharedAlignmentBytes / block.element_bytes);
    elements = axis.box_stride * axis.boxes;
  };
  std::for_each(block.axes.rbegin() + 1, block.axes.rend(), stack);
  stack(block.axes.back());
  block.shared_bytes = elements * block.element_bytes;
  return block;
}

ComposedLayout layout_of(const Block& block) {
  std::vector<Layout> modes;
  for (const auto& [box, stride, boxes, box_stride] : block.axes) {
    Modes digits;
    append(digits, {box, stride});
    append(digits, {boxes, box_stride});
    modes.push_back(permuted::layout_of(digits));
  }
  return {block.swizzle, 0, make_layout(modes)};
}

std::string render_block(const Block& block, std::string_view name) {
  const Pieces pieces = pieces_of(block);
  const auto list = [](const std::vector<std::string>& items, std::string_view joint = ", ") {
    return fmt::to_string(fmt::join(items, joint));
  };
  return fmt::format(
      kBlockText, fmt::arg("name", name), fmt::arg("extents", list(pieces.extents)),
      fmt::arg("element_bytes", block.element_bytes),
      fmt::arg("layout", to_string(layout_of(block))),
      fmt::arg("start_multiple", kAlignmentBytes / block.element_bytes),
      fmt::arg("shared_bytes", block.shared_bytes),
      fmt::arg("shared_alignment", block.shared_alignment),
      fmt::arg("moved_bytes", pieces.moved_bytes), fmt::arg("starts", list(pieces.starts)),
      fmt::arg("loops", pieces.loops), fmt::arg("place", pieces.place),
      fmt::arg("coordinates", list(pieces.coordinates)), fmt::arg("indices", list(pieces.indices)),
      fmt::arg("terms", list(pieces.terms, " + ")), fmt::arg("bits", block.swizzle.bits()),
      fmt::arg("base", block.swizzle.base()), fmt::arg("shift", block.swizzle.shift()));
}

}  // namespace permuted::tma
