/// CuTe layouts and their algebra, at run time. A layout maps a coordinate to an offset. Offsets
/// count elements, and an index runs through the first mode fastest.
///
/// Each function either obeys the law in its comment at every index, or throws Error.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <permuted/error.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)
namespace permuted {

/// An integer, or a tuple of IntTuples: `8`, or `{8, {2, 4}}`.
class IntTuple {  // NOLINT(misc-no-recursion): it is a tree
 public:
  IntTuple(std::int64_t value) : value_(value) {}
  IntTuple(std::initializer_list<IntTuple> items) : is_tuple_(true), items_(items) {}
  explicit IntTuple(std::vector<IntTuple> items) : is_tuple_(true), items_(std::move(items)) {}

  [[nodiscard]] bool is_tuple() const { return is_tuple_; }
  /// Zero for a tuple.
  [[nodiscard]] std::int64_t value() const { return value_; }
  /// Empty for an integer.
  [[nodiscard]] const std::vector<IntTuple>& items() const { return items_; }

  bool operator==(const IntTuple& other) const;

 private:
  bool is_tuple_ = false;
  std::int64_t value_ = 0;
  std::vector<IntTuple> items_;
};

/// shape:stride. The two are nested alike, at most 32 deep and with at most 256 leaves.
class Layout {
 public:
  /// Dense, with the first mode contiguous.
  explicit Layout(const IntTuple& shape);
  Layout(IntTuple shape, IntTuple stride);

  [[nodiscard]] const IntTuple& shape() const { return shape_; }
  [[nodiscard]] const IntTuple& stride() const { return stride_; }

  /// rank() counts the top-level modes, and operator[] returns one mode as a layout.
  [[nodiscard]] std::size_t rank() const;
  Layout operator[](std::size_t mode) const;

  [[nodiscard]] std::int64_t size() const;
  /// The number of offsets from the lowest to the highest, both included.
  [[nodiscard]] std::int64_t cosize() const;

  /// The offset of a coordinate. A flat index may replace any nested part of the coordinate. An
  /// index past the end extends the last mode.
  std::int64_t operator()(const IntTuple& coordinate) const;

  bool operator==(const Layout& other) const;

 private:
  IntTuple shape_;
  IntTuple stride_;
};

/// XORs one field of an offset into another. Swizzle(3, 4, 3) turns YYY'ZZZ'xxxx into
/// YYY'(ZZZ^YYY)'xxxx: the fields have 3 bits, start 3 bits apart, and lie above 4 bits that do not
/// change. A negative shift XORs ZZZ into YYY instead.
///
/// It acts on the offsets that it is given, so in a ComposedLayout it counts elements, not bytes.
class Swizzle {
 public:
  /// The identity.
  Swizzle() = default;
  /// The fields may not overlap: abs(shift) >= bits.
  Swizzle(int bits, int base, int shift);

  [[nodiscard]] int bits() const { return bits_; }
  [[nodiscard]] int base() const { return base_; }
  [[nodiscard]] int shift() const { return shift_; }

  /// The period of the pattern. The swizzle permutes the offsets from 0 to size() - 1.
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t cosize() const { return size(); }

  std::int64_t operator()(std::int64_t offset) const;

  /// Converts a swizzle of byte offsets, such as TMA's, to the equivalent one of element offsets.
  [[nodiscard]] Swizzle bytes_to_elements(std::int64_t element_bits) const;

  bool operator==(const Swizzle& other) const;

 private:
  int bits_ = 0;
  int base_ = 0;
  int shift_ = 0;
};

/// `outer o offset o inner`: the coordinate c lies at outer(offset + inner(c)).
class ComposedLayout {
 public:
  /// std::monostate marks a plain Layout.
  using Outer = std::variant<std::monostate, Swizzle, Layout>;

  ComposedLayout(Layout inner) : inner_(std::move(inner)) {}
  /// offset + inner(c) may not be negative.
  ComposedLayout(Outer outer, std::int64_t offset, Layout inner);

  [[nodiscard]] const Outer& outer() const { return outer_; }
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] const Layout& inner() const { return inner_; }

  [[nodiscard]] std::size_t rank() const { return inner_.rank(); }
  ComposedLayout operator[](std::size_t mode) const;

  [[nodiscard]] std::int64_t size() const { return inner_.size(); }
  /// The elements that a buffer needs: from offset zero (or the lowest offset, if that is negative)
  /// to the highest offset.
  [[nodiscard]] std::int64_t cosize() const;

  std::int64_t operator()(const IntTuple& coordinate) const;

  bool operator==(const ComposedLayout& other) const;

 private:
  Outer outer_;
  std::int64_t offset_ = 0;
  Layout inner_;
};

/// The layout with these as its modes.
Layout make_layout(const std::vector<Layout>& modes);

/// result(i) == layout(i), with the fewest modes and no nesting.
Layout coalesce(const Layout& layout);

/// result(c) == a(b(c)), for each coordinate of b. Where b reaches past the end of a, the last mode
/// of coalesce(a) is extended.
Layout composition(const Layout& a, const Layout& b);

/// A layout whose offsets increase, and which shares no offset but zero with `layout`. Joined as
/// two modes, they cover at least `extent` offsets.
Layout complement(const Layout& layout, std::int64_t extent = 1);

/// layout(result(i)) == i, for i below result.size().
Layout right_inverse(const Layout& layout);

/// result(layout(i)) == i, for i below layout.size().
Layout left_inverse(const Layout& layout);

/// (one tile, which tile): composition(layout, (tile, complement(tile, layout.size()))).
Layout logical_divide(const Layout& layout, const Layout& tile);

/// (one tile, which copy): (tile, composition(complement(tile, tile.size() * copies.cosize()),
/// copies)).
Layout logical_product(const Layout& tile, const Layout& copies);

/// As pycute prints them: "(8, 64):(64, 1)", "SW_3_4_3" and "SW_3_3_3 o 0 o (8, 64):(64, 1)".
std::string to_string(const IntTuple& tuple);
std::string to_string(const Layout& layout);
std::string to_string(const Swizzle& swizzle);
std::string to_string(const ComposedLayout& layout);

struct ParsedLayout {
  /// In elements, even if the text swizzles bytes.
  ComposedLayout layout;
  /// From a pointer in the text, such as smem_ptr[16b]. Zero if there is none.
  std::int64_t element_bits = 0;
};

/// Takes what pycute and C++ CuTe print. A swizzle before a pointer acts on bytes, as in
/// "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)".
ParsedLayout parse_layout(std::string_view text);

/// Draws the first mode down and the others across, with each cell coloured by its bank of shared
/// memory. At most 2^16 cells.
std::string to_svg(const ComposedLayout& layout, std::int64_t element_bits);

}  // namespace permuted
#pragma GCC visibility pop
