#include "core/cpu/host_stages.hpp"

#include <cstring>

namespace permuted {
namespace {

bool is_padding(const Canonical& problem, const Tracks& at) {
  for (int track = kFirstGuardTrack; track < kFirstGuardTrack + problem.stages.guards; ++track) {
    if (at[track] >= problem.values.limit_of(track)) return true;
  }
  return false;
}

class RowConverter {
 public:
  RowConverter(const Canonical& problem, const HostBases& bases, const Axis& axis,
               HostArithmetic* arithmetic)
      : problem_(problem), bases_(bases), axis_(axis), arithmetic_(arithmetic) {}

  // It goes in stretches that are evenly spaced in memory, and hold no padding.
  void convert(const Tracks& start) {
    for (Int first = 0, count = 0; first < axis_.extent; first += count) {
      const Tracks at = moved(start, axis_, first);
      count =
          problem_.is_remapped() ? 1 : std::min(HostArithmetic::kMaxCount, axis_.extent - first);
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
  [[nodiscard]] std::byte* address_of(OperandId side, const Tracks& at) const {
    return bases_[side] + problem_.sides[side].remap(at[side]);
  }

  static void copy_row(std::byte* to, Int to_stride, const std::byte* from, Int from_stride,
                       Int count, Int bytes) {
    if (count == 1) return void(std::memcpy(to, from, bytes));
    copy_box(to, from, {{count, {from_stride, to_stride}}}, bytes);
  }

  void move_stretch(const Tracks& at, Int count) {
    const std::byte* source = address_of(kSource, at);
    std::byte* destination = address_of(kDestination, at);
    const Int read = problem_.source().element_bytes;
    const Int written = problem_.destination().element_bytes;
    if (arithmetic_ == nullptr)
      return copy_row(destination, axis_.destination_stride(), source, axis_.source_stride(), count,
                      read);
    copy_row(from_.data(), read, source, axis_.source_stride(), count, read);
    if (problem_.stages.conversion.accumulates)
      copy_row(to_.data(), written, destination, axis_.destination_stride(), count, written);
    const Axis stretch{count, axis_.strides};
    arithmetic_->start_run(bases_, at, {&stretch, 1});
    arithmetic_->convert(0, count, from_.data(), to_.data(), to_.data());
    copy_row(destination, axis_.destination_stride(), to_.data(), written, count, written);
  }

  const Canonical& problem_;
  const HostBases& bases_;
  const Axis& axis_;
  HostArithmetic* arithmetic_;
  std::array<std::byte, HostArithmetic::kMaxCount * kChunkBytes> from_;
  std::array<std::byte, HostArithmetic::kMaxCount * kChunkBytes> to_;
};

}  // namespace

bool has_padding(const Canonical& problem, const Tracks& corner, const Box& box) {
  Tracks highest = corner;
  for (const Axis& axis : box) {
    for (int track = kFirstGuardTrack; track < kTracks; ++track)
      highest[track] += std::max<Int>(axis.strides[track], 0) * (axis.extent - 1);
  }
  return is_padding(problem, highest);
}

void convert_box(const Canonical& problem, const HostBases& bases, const Tracks& corner,
                 const Box& box, HostArithmetic* arithmetic) {
  RowConverter converter(problem, bases, box[0], arithmetic);
  for_each_index(axes_from(box, 1), corner, [&](const Tracks& start) { converter.convert(start); });
}

}  // namespace permuted
