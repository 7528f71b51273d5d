#include "core/cpu/host_stages.hpp"

#include <cstring>

namespace permuted {
namespace {

bool is_padding(const Canonical& problem, const Offsets& at) {
  for (int mask = 0; mask < problem.stages.masks; ++mask) {
    if (at[kFirstMask + mask] >= problem.values.mask_limits[mask]) return true;
  }
  return false;
}

class RowConverter {
 public:
  RowConverter(const Canonical& problem, const HostBases& bases, const Axis& axis,
               HostExpression* expression)
      : problem_(problem), bases_(bases), axis_(axis), expression_(expression) {}

  // It goes in stretches that are evenly spaced in memory, and hold no padding.
  void convert(const Offsets& start) {
    for (Int first = 0, count = 0; first < axis_.extent; first += count) {
      const Offsets at = moved(start, axis_, first);
      count =
          problem_.is_remapped() ? 1 : std::min(HostExpression::kMaxCount, axis_.extent - first);
      if (is_padding(problem_, at)) {
        count = 1;
        if (!problem_.stages.crops)
          std::memcpy(address_of(kDestination, at), problem_.values.fill,
                      problem_.destination().element_bytes);
        continue;
      }
      while (is_padding(problem_, moved(at, axis_, count - 1))) --count;
      move_stretch(at, count);
    }
  }

 private:
  [[nodiscard]] std::byte* address_of(OperandId side, const Offsets& at) const {
    return bases_[side] + problem_.operands[side].remap(at[side]);
  }

  static void copy_row(std::byte* to, Int to_stride, const std::byte* from, Int from_stride,
                       Int count, Int bytes) {
    if (count == 1) return void(std::memcpy(to, from, bytes));
    copy_box(to, from, {{count, {from_stride, to_stride}}}, bytes);
  }

  void move_stretch(const Offsets& at, Int count) {
    const std::byte* source = address_of(kSource, at);
    std::byte* destination = address_of(kDestination, at);
    const Int read = problem_.source().element_bytes;
    const Int written = problem_.destination().element_bytes;
    if (expression_ == nullptr)
      return copy_row(destination, axis_.destination_stride(), source, axis_.source_stride(), count,
                      read);
    copy_row(from_.data(), read, source, axis_.source_stride(), count, read);
    if (problem_.stages.expression.reads(kDestination))
      copy_row(to_.data(), written, destination, axis_.destination_stride(), count, written);
    const Axis stretch{count, axis_.strides};
    expression_->start_run(bases_, at, {&stretch, 1});
    expression_->evaluate(0, count, from_.data(), to_.data(), to_.data());
    copy_row(destination, axis_.destination_stride(), to_.data(), written, count, written);
  }

  const Canonical& problem_;
  const HostBases& bases_;
  const Axis& axis_;
  HostExpression* expression_;
  std::array<std::byte, HostExpression::kMaxCount * kChunkBytes> from_;
  std::array<std::byte, HostExpression::kMaxCount * kChunkBytes> to_;
};

}  // namespace

bool has_padding(const Canonical& problem, const Offsets& corner, const Box& box) {
  Offsets highest = corner;
  for (const Axis& axis : box) {
    for (int offset = kFirstMask; offset < kMaxOffsets; ++offset)
      highest[offset] += std::max<Int>(axis.strides[offset], 0) * (axis.extent - 1);
  }
  return is_padding(problem, highest);
}

void convert_box(const Canonical& problem, const HostBases& bases, const Offsets& corner,
                 const Box& box, HostExpression* expression) {
  RowConverter converter(problem, bases, box[0], expression);
  for_each_index(axes_from(box, 1), corner,
                 [&](const Offsets& start) { converter.convert(start); });
}

}  // namespace permuted
