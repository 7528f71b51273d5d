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

  // It goes in stretches that are evenly spaced in memory, and are all padding or have none.
  void convert(const Offsets& start) {
    if (problem_.is_remapped() && expression_ == nullptr && problem_.stages.masks == 0)
      return move_remapped(start);
    const Int most = problem_.is_remapped()   ? 1
                     : expression_ != nullptr ? HostExpression::kMaxCount
                                              : axis_.extent;
    for (Int first = 0, count = 0; first < axis_.extent; first += count) {
      const Offsets at = moved(start, axis_, first);
      count = steps_alike(at, std::min(most, axis_.extent - first));
      if (!is_padding(problem_, at)) {
        move_stretch(at, count);
      } else if (!problem_.stages.crops) {
        copy_row(address_of(kDestination, at), axis_.destination_stride(),
                 reinterpret_cast<const std::byte*>(problem_.values.fill), 0, count,
                 problem_.destination().element_bytes);
      }
    }
  }

 private:
  // For how many steps, up to `most`, each mask stays on its side of its limit.
  [[nodiscard]] Int steps_alike(const Offsets& at, Int most) const {
    for (int mask = 0; mask < problem_.stages.masks; ++mask) {
      const Int stride = axis_.strides[kFirstMask + mask];
      const Int room = static_cast<Int>(problem_.values.mask_limits[mask]) - at[kFirstMask + mask];
      if (room > 0 && stride > 0) most = std::min(most, ceil_div(room, stride));
      if (room <= 0 && stride < 0) most = std::min(most, room / stride + 1);
    }
    return most;
  }

  void move_remapped(const Offsets& start) const {
    const Int bytes = problem_.source().element_bytes;
    const Remap& from = problem_.source().remap;
    const Remap& to = problem_.destination().remap;
    for (Int i = 0; i < axis_.extent; ++i) {
      std::memcpy(bases_[kDestination] + to(start[kDestination] + i * axis_.destination_stride()),
                  bases_[kSource] + from(start[kSource] + i * axis_.source_stride()), bytes);
    }
  }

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
