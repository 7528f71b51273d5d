#include "core/layout/modes.hpp"

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr Int kOffsetLimit = Int{1} << 62;

Int within_limit(bool overflowed, Int value) {
  if (overflowed || value >= kOffsetLimit || value <= -kOffsetLimit)
    reject("layout: a size or an offset is over the limit of 2^62");
  return value;
}

// NOLINTNEXTLINE(misc-no-recursion): one level for each of nesting
void collect(const IntTuple& shape, const IntTuple& stride, Modes& modes) {
  if (!shape.is_tuple()) modes.push_back({shape.value(), stride.value()});
  for (std::size_t i = 0; i < shape.items().size(); ++i)
    collect(shape.items()[i], stride.items()[i], modes);
}

// Think of the outer layout as an odometer. Offsets add up as long as no digit carries, so this
// keeps the highest value that each digit can reach.
class Odometer {
 public:
  explicit Odometer(const Modes& modes) : modes_(modes), highest_(modes.size(), 0) {}

  // How many multiples of `step`, from zero on, can be reached before a digit carries.
  [[nodiscard]] Int run_of(Int step) const {
    Int count = kOffsetLimit;
    for (std::size_t i = 0; i + 1 < modes_.size(); step /= modes_[i++].extent) {
      if (const Int digit = step % modes_[i].extent; digit != 0)
        count = std::min(count, ceil_div(modes_[i].extent, digit));
    }
    return count;
  }

  // Records `count` multiples of `step`, where count <= run_of(step). Returns false if a digit may
  // carry when they are added to the multiples recorded earlier.
  bool add(Int count, Int step) {
    for (std::size_t i = 0; i + 1 < modes_.size(); step /= modes_[i++].extent) {
      highest_[i] += (count - 1) * (step % modes_[i].extent);
      if (highest_[i] >= modes_[i].extent) return false;
    }
    return true;
  }

 private:
  const Modes& modes_;
  PerAxis<Int> highest_;
};

}  // namespace

Int checked_product(Int a, Int b) {
  Int product = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  return within_limit(overflowed, product);
}

Int checked_sum(Int a, Int b) {
  Int sum = 0;
  const bool overflowed = __builtin_add_overflow(a, b, &sum);
  return within_limit(overflowed, sum);
}

Modes modes_of(const Layout& layout) {
  Modes modes;
  collect(layout.shape(), layout.stride(), modes);
  return modes;
}

Layout layout_of(const Modes& modes) {
  if (modes.empty()) return {1, 0};
  if (modes.size() == 1) return {modes[0].extent, modes[0].stride};
  std::vector<IntTuple> shape;
  std::vector<IntTuple> stride;
  for (const Mode& mode : modes) {
    shape.emplace_back(mode.extent);
    stride.emplace_back(mode.stride);
  }
  return {IntTuple(std::move(shape)), IntTuple(std::move(stride))};
}

void append(Modes& modes, Mode mode) {
  if (mode.extent == 1) return;
  if (!modes.empty() && modes.back().extent * modes.back().stride == mode.stride) {
    modes.back().extent = checked_product(modes.back().extent, mode.extent);
  } else {
    modes.push_back(mode);
  }
}

Modes simplified(const Modes& modes) {
  Modes fewer;
  for (const Mode& mode : modes) append(fewer, mode);
  const Mode last = modes.empty() ? Mode{} : modes.back();
  const bool goes_on_otherwise =
      last.extent == 1 &&
      (fewer.empty() || fewer.back().extent * fewer.back().stride != last.stride);
  if (goes_on_otherwise) fewer.push_back(last);
  return fewer;
}

Int offset_at(const Modes& modes, Int index) {
  Int offset = 0;
  for (std::size_t i = 0; i < modes.size(); index /= modes[i++].extent) {
    const Int digit = i + 1 == modes.size() ? index : index % modes[i].extent;
    offset = checked_sum(offset, checked_product(digit, modes[i].stride));
  }
  return offset;
}

OffsetRange range_of(const Modes& modes) {
  OffsetRange range;
  for (const auto& [extent, stride] : modes) {
    Int& end = stride < 0 ? range.lowest : range.highest;
    end = checked_sum(end, checked_product(extent - 1, stride));
  }
  return range;
}

Modes joined(const std::vector<Modes>& parts) {
  Modes all;
  for (const Modes& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::optional<std::vector<Modes>> compose(const Modes& outer, const Modes& inner) {
  const Modes digits = simplified(outer);
  Odometer odometer(digits);
  std::vector<Modes> parts;
  for (auto [rest, step] : inner) {
    Modes& part = parts.emplace_back();
    if (step < 0 && rest > 1 && digits.size() > 1) return std::nullopt;
    while (rest > 1) {
      const Int count = std::min(rest, odometer.run_of(step));
      if (rest % count != 0 || !odometer.add(count, step)) return std::nullopt;
      part.push_back({count, offset_at(digits, step)});
      rest /= count;
      step *= count;
    }
  }
  return parts;
}

}  // namespace permuted
