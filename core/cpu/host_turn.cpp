#include "core/cpu/host_turn.hpp"

#include "core/cpu/vectors/vectors.hpp"

namespace permuted {
namespace {

// Vector instructions can split or join this many interleaved lines.
constexpr Int kMostInterleaved = 4;

// The box as many matrices. Their rows count the axes that the destination starts with, and their
// columns those that the source starts with.
struct BoxMatrices {
  Box rows;
  Box columns;
  Box others;
  Int row_count = 1;
  Int column_count = 1;
};

// The shorter side takes its next axis, for as long as the other side has not taken that.
BoxMatrices as_matrices(const Box& box, Int element_bytes) {
  BoxMatrices result{.others = box};
  const auto extend = [&](OperandId side, Box& axes, Int& count) {
    const auto next = std::ranges::find(result.others, count * element_bytes,
                                        [&](const Axis& axis) { return axis.strides[side]; });
    if (next == result.others.end()) return false;
    count *= axes.emplace_back(*next).extent;
    result.others.erase(next);
    return true;
  };
  const auto add_rows = [&] { return extend(kDestination, result.rows, result.row_count); };
  const auto add_columns = [&] { return extend(kSource, result.columns, result.column_count); };
  while (result.row_count <= result.column_count ? add_rows() || add_columns()
                                                 : add_columns() || add_rows()) {
  }
  return result;
}

// Whether the lines follow one another on that side with no gap.
bool are_packed(const Box& lines, OperandId side, Int line_bytes) {
  for (const Axis& axis : lines) {
    if (axis.strides[side] != line_bytes) return false;
    line_bytes *= axis.extent;
  }
  return true;
}

}  // namespace

void HostTurner::turn(const Box& box, Int element_bytes, const std::byte* from, std::byte* to) {
  const BoxMatrices all = as_matrices(box, element_bytes);
  const Int lanes = vectors::kVectorBytes / element_bytes;
  const Int rows = all.row_count;
  const Int columns = all.column_count;
  const bool splits = columns < lanes && columns <= kMostInterleaved && rows >= 2 * lanes &&
                      are_packed(all.rows, kSource, columns * element_bytes);
  const bool joins = rows < lanes && rows <= kMostInterleaved && columns >= 2 * lanes &&
                     are_packed(all.columns, kDestination, rows * element_bytes);
  if (lanes == 1 || rows == 1 || columns == 1 || (rows < lanes && !joins))
    return copy_box(to, from, box, element_bytes);

  if (!splits) list_offsets(axes_from(all.rows, 0), kSource, row_starts_);
  if (!joins) list_offsets(axes_from(all.columns, 0), kDestination, column_starts_);
  for_each_index(axes_from(all.others, 0), {}, [&](const Offsets& at) {
    const std::byte* source = from + at[kSource];
    std::byte* destination = to + at[kDestination];
    if (splits) return vectors::split(element_bytes, column_starts_, rows, source, destination);
    if (joins) return vectors::join(element_bytes, row_starts_, columns, source, destination);
    vectors::transpose(element_bytes, {row_starts_, column_starts_}, source, destination);
  });
}

}  // namespace permuted
