// IntTuple and Layout.
#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/layout/modes.hpp"

// NOLINTBEGIN(misc-no-recursion): one level for each of nesting, which is limited
namespace permuted {
namespace {

// Returns the number of leaves.
Int check_nesting(const IntTuple& tuple, Int depth = 0) {
  if (!tuple.is_tuple()) return 1;
  if (depth == kMaxLayoutDepth)
    reject("layout: its nesting is over the limit of {}", kMaxLayoutDepth);
  Int leaves = 0;
  for (const IntTuple& item : tuple.items()) leaves += check_nesting(item, depth + 1);
  if (leaves > kMaxLayoutLeaves)
    reject("layout: it has more than the limit of {} leaves", kMaxLayoutLeaves);
  return leaves;
}

bool are_congruent(const IntTuple& a, const IntTuple& b) {
  return a.is_tuple() == b.is_tuple() && std::ranges::equal(a.items(), b.items(), are_congruent);
}

IntTuple dense_stride(const IntTuple& shape, Int& next) {
  if (!shape.is_tuple()) return std::exchange(next, checked_product(next, shape.value()));
  std::vector<IntTuple> items;
  for (const IntTuple& item : shape.items()) items.push_back(dense_stride(item, next));
  return IntTuple(std::move(items));
}

IntTuple dense_stride(const IntTuple& shape) {
  check_nesting(shape);
  Int next = 1;
  return dense_stride(shape, next);
}

// Takes digits off `index`. With `goes_on`, the last leaf takes all that is left.
Int take_offset(const IntTuple& shape, const IntTuple& stride, Int& index, bool goes_on) {
  if (!shape.is_tuple()) {
    const Int digit = goes_on ? index : index % shape.value();
    index /= shape.value();
    return checked_product(digit, stride.value());
  }
  Int offset = 0;
  for (std::size_t i = 0, count = shape.items().size(); i < count; ++i) {
    offset = checked_sum(
        offset, take_offset(shape.items()[i], stride.items()[i], index, goes_on && i + 1 == count));
  }
  return offset;
}

Int offset_of(const IntTuple& coordinate, const IntTuple& shape, const IntTuple& stride) {
  if (!coordinate.is_tuple()) {
    Int index = coordinate.value();
    if (index < 0 && shape.is_tuple()) reject("coordinate: {} is negative", index);
    return take_offset(shape, stride, index, true);
  }
  const std::vector<IntTuple>& parts = coordinate.items();
  if (!shape.is_tuple() || parts.size() != shape.items().size())
    reject("coordinate: {} does not fit the shape {}", to_string(coordinate), to_string(shape));
  Int offset = 0;
  for (std::size_t i = 0; i < parts.size(); ++i)
    offset = checked_sum(offset, offset_of(parts[i], shape.items()[i], stride.items()[i]));
  return offset;
}

}  // namespace

bool IntTuple::operator==(const IntTuple& other) const {
  return is_tuple_ == other.is_tuple_ && value_ == other.value_ && items_ == other.items_;
}

std::string to_string(const IntTuple& tuple) {
  if (!tuple.is_tuple()) return std::to_string(tuple.value());
  std::vector<std::string> items;
  for (const IntTuple& item : tuple.items()) items.push_back(to_string(item));
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

Layout::Layout(const IntTuple& shape) : Layout(shape, dense_stride(shape)) {}

Layout::Layout(IntTuple shape, IntTuple stride)
    : shape_(std::move(shape)), stride_(std::move(stride)) {
  check_nesting(shape_);
  check_nesting(stride_);
  if (!are_congruent(shape_, stride_)) {
    reject("layout: the shape {} and the stride {} must be nested alike", to_string(shape_),
           to_string(stride_));
  }
  for (const Mode& mode : modes_of(*this)) {
    if (mode.extent < 1) reject("layout: the extent {} must be at least 1", mode.extent);
    checked_product(mode.extent, mode.stride);
  }
  // Both calls throw on overflow, so later arithmetic on this layout cannot overflow.
  std::ignore = size();
  std::ignore = cosize();
}

std::size_t Layout::rank() const { return shape_.is_tuple() ? shape_.items().size() : 1; }

Layout Layout::operator[](std::size_t mode) const {
  if (mode >= rank()) reject("mode: {} is out of range at rank {}", mode, rank());
  return shape_.is_tuple() ? Layout(shape_.items()[mode], stride_.items()[mode]) : *this;
}

Int Layout::size() const {
  Int product = 1;
  for (const Mode& mode : modes_of(*this)) product = checked_product(product, mode.extent);
  return product;
}

Int Layout::cosize() const {
  const OffsetRange range = range_of(modes_of(*this));
  return checked_sum(range.highest + 1, -range.lowest);
}

Int Layout::operator()(const IntTuple& coordinate) const {
  check_nesting(coordinate);
  return offset_of(coordinate, shape_, stride_);
}

bool Layout::operator==(const Layout& other) const {
  return shape_ == other.shape_ && stride_ == other.stride_;
}

std::string to_string(const Layout& layout) {
  return to_string(layout.shape()) + ":" + to_string(layout.stride());
}

}  // namespace permuted
// NOLINTEND(misc-no-recursion)
