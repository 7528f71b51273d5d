// Swizzle and ComposedLayout.
#include <bit>

#include "core/base/error.hpp"
#include "core/layout/modes.hpp"

namespace permuted {
namespace {

constexpr Int kMaxSwizzleBits = 61;
// Limits the search to some tens of milliseconds, so that a hostile layout cannot hold the
// daemon up.
constexpr Int kSearchSteps = Int{1} << 20;

[[noreturn]] void give_up(const ComposedLayout& layout) {
  reject("layout: the extent of {} takes over 2^20 steps to find", in_quotes(to_string(layout)));
}

// Finds the highest swizzled offset. A swizzle moves an offset only within its block, so the
// search starts at the top and ends with the first block that it meets.
class PeakSearch {
 public:
  PeakSearch(const ComposedLayout& layout, const Swizzle& swizzle)
      : layout_(layout),
        swizzle_(swizzle),
        block_mask_((swizzle.size() >> std::max(swizzle.shift(), 0)) - 1) {
    const Modes modes = modes_of(layout.inner());
    Modes rising;
    for (const auto& [extent, stride] : modes) {
      if (stride != 0) rising.push_back({extent, std::abs(stride)});
    }
    std::ranges::sort(rising, {}, &Mode::stride);
    for (const Mode& mode : rising) append(modes_, mode);
    visit(modes_.size(), layout.offset() + range_of(modes).highest);
  }

  [[nodiscard]] Int peak() const { return peak_; }

 private:
  // Tries each coordinate of the first `count` modes, counting down from the offset `top`.
  void visit(std::size_t count, Int top) {  // NOLINT(misc-no-recursion): one level a mode
    if (--steps_left_ < 0) give_up(layout_);
    peak_ = std::max(peak_, swizzle_(top));
    if (count == 0) return;
    const auto [extent, stride] = modes_[count - 1];
    for (Int i = 0; i < extent && ((top - i * stride) | block_mask_) > peak_; ++i)
      visit(count - 1, top - i * stride);
  }

  const ComposedLayout& layout_;
  const Swizzle& swizzle_;
  Int block_mask_;
  Modes modes_;
  Int peak_ = 0;
  Int steps_left_ = kSearchSteps;
};

OffsetRange range_through(const Layout& outer, const ComposedLayout& layout) {
  const Modes outer_modes = modes_of(outer);
  const Modes inner_modes = modes_of(layout.inner());
  if (const auto parts = compose(outer_modes, inner_modes); parts && layout.offset() == 0)
    return range_of(joined(*parts));
  if (layout.size() > kSearchSteps) give_up(layout);
  const Modes inner = simplified(inner_modes);
  const Modes digits = simplified(outer_modes);
  OffsetRange range;
  for (Int i = 0, size = layout.size(); i < size; ++i) {
    const Int offset = offset_at(digits, layout.offset() + offset_at(inner, i));
    range = {std::min(range.lowest, offset), std::max(range.highest, offset)};
  }
  return range;
}

}  // namespace

Swizzle::Swizzle(int bits, int base, int shift) : bits_(bits), base_(base), shift_(shift) {
  const Int distance = std::abs(Int{shift});
  if (bits < 0 || base < 0)
    reject("swizzle: bits ({}) and base ({}) may not be negative", bits, base);
  if (distance < bits) {
    reject(
        "swizzle: with {} bits, a shift of {} makes the fields overlap; abs(shift) must be at "
        "least bits",
        bits, shift);
  }
  if (distance + bits + base > kMaxSwizzleBits)
    reject("swizzle: bits + base + abs(shift) is over the limit of {}", kMaxSwizzleBits);
}

Int Swizzle::size() const { return Int{1} << (bits_ + base_ + std::abs(shift_)); }

Int Swizzle::operator()(Int offset) const {
  const Int field = offset & (((Int{1} << bits_) - 1) << (base_ + std::max(shift_, 0)));
  return offset ^ (shift_ >= 0 ? field >> shift_ : field << -shift_);
}

Swizzle Swizzle::bytes_to_elements(Int element_bits) const {
  const auto width = static_cast<std::uint64_t>(element_bits);
  if (element_bits < 1 || !std::has_single_bit(width))
    reject("swizzle: elements of {} bits cannot be swizzled; it takes a power of two",
           element_bits);
  const int base = base_ + 3 - std::countr_zero(width);
  if (base < 0 && bits_ > 0)
    reject("swizzle: on bytes, {} would split elements of {} bits", to_string(*this), element_bits);
  return {bits_, std::max(base, 0), shift_};
}

bool Swizzle::operator==(const Swizzle& other) const {
  return bits_ == other.bits_ && base_ == other.base_ && shift_ == other.shift_;
}

std::string to_string(const Swizzle& swizzle) {
  return fmt::format("SW_{}_{}_{}", swizzle.bits(), swizzle.base(), swizzle.shift());
}

ComposedLayout::ComposedLayout(Outer outer, Int offset, Layout inner)
    : outer_(std::move(outer)), offset_(offset), inner_(std::move(inner)) {
  if (std::holds_alternative<std::monostate>(outer_)) {
    if (offset == 0) return;
    outer_ = Swizzle();
  }
  const OffsetRange range = range_of(modes_of(inner_));
  checked_sum(offset, range.highest);
  if (const Int lowest = checked_sum(offset, range.lowest); lowest < 0) {
    reject("layout: {} o {} reaches down to {}, but what is composed takes no negative offset",
           offset, to_string(inner_), lowest);
  }
}

ComposedLayout ComposedLayout::operator[](std::size_t mode) const {
  return {outer_, offset_, inner_[mode]};
}

Int ComposedLayout::cosize() const {
  const OffsetRange range = range_of(*this);
  return checked_sum(range.highest + 1, -range.lowest);
}

Int ComposedLayout::operator()(const IntTuple& coordinate) const {
  const Int offset = checked_sum(offset_, inner_(coordinate));
  if (const auto* swizzle = std::get_if<Swizzle>(&outer_)) return (*swizzle)(offset);
  if (const auto* layout = std::get_if<Layout>(&outer_)) return (*layout)(offset);
  return offset;
}

bool ComposedLayout::operator==(const ComposedLayout& other) const {
  return outer_ == other.outer_ && offset_ == other.offset_ && inner_ == other.inner_;
}

OffsetRange range_of(const ComposedLayout& layout) {
  if (const auto* swizzle = std::get_if<Swizzle>(&layout.outer()))
    return {0, PeakSearch(layout, swizzle->bits() == 0 ? Swizzle() : *swizzle).peak()};
  if (const auto* outer = std::get_if<Layout>(&layout.outer()))
    return range_through(*outer, layout);
  return range_of(modes_of(layout.inner()));
}

std::string to_string(const ComposedLayout& layout) {
  const auto after = [&](const auto& outer) {
    return fmt::format("{} o {} o {}", to_string(outer), layout.offset(),
                       to_string(layout.inner()));
  };
  if (const auto* swizzle = std::get_if<Swizzle>(&layout.outer())) return after(*swizzle);
  if (const auto* outer = std::get_if<Layout>(&layout.outer())) return after(*outer);
  return to_string(layout.inner());
}

}  // namespace permuted
