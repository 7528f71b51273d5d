#include "core/host_stages.hpp"

#include <cmath>
#include <cstring>

#include "core/conversion.hpp"

namespace permuted {
namespace {

constexpr Int kRowElements = 256;
using Row = std::array<double, kRowElements>;

class BoxConverter {
 public:
  BoxConverter(const Canonical& problem, const HostBases& bases, const PerAxis<Axis>& box)
      : problem_(problem),
        conversion_(problem.stages.conversion),
        bases_(bases),
        box_(box),
        is_remapped_(!problem.source_remap.empty() || !problem.destination_remap.empty()) {}

  // NOLINTNEXTLINE(misc-no-recursion): one level an axis
  void convert(const Position& corner, std::size_t axes) {
    if (axes == 1) return convert_row(corner);
    for (Int i = 0; i < box_[axes - 1].extent; ++i)
      convert(corner.moved(box_[axes - 1], i), axes - 1);
  }

 private:
  [[nodiscard]] bool is_padding(const Position& at) const {
    for (int lane = kFirstGuardLane; lane < kFirstGuardLane + problem_.stages.guards; ++lane) {
      if (at.lanes[lane] >= problem_.values.limits[lane]) return true;
    }
    return false;
  }

  // In stretches that are evenly spaced in memory, and hold no padding.
  void convert_row(const Position& start) {
    const Axis& axis = box_[0];
    for (Int first = 0, count = 0; first < axis.extent; first += count) {
      const Position at = start.moved(axis, first);
      count = is_remapped_ ? 1 : std::min(kRowElements, axis.extent - first);
      if (is_padding(at)) {
        count = 1;
        if (!problem_.stages.crops)
          std::memcpy(destination_of(at), problem_.values.fill, problem_.destination_element_bytes);
        continue;
      }
      while (is_padding(at.moved(axis, count - 1))) --count;
      conversion_.exists() ? convert_stretch(at, count) : copy_stretch(at, count);
    }
  }

  [[nodiscard]] std::byte* destination_of(const Position& at) const {
    return bases_.destination + problem_.destination_remap(at.destination);
  }
  [[nodiscard]] std::byte* source_of(const Position& at) const {
    return const_cast<std::byte*>(bases_.source) + problem_.source_remap(at.source);
  }

  void copy_stretch(const Position& at, Int count) const {
    std::byte* to = destination_of(at);
    const std::byte* from = source_of(at);
    for (Int i = 0; i < count; ++i)
      std::memcpy(to + i * box_[0].destination_stride, from + i * box_[0].source_stride,
                  problem_.element_bytes);
  }

  void convert_stretch(const Position& at, Int count) {
    for (int part = 0; part < conversion_.parts; ++part) {
      decode_row(conversion_.from,
                 {source_of(at) + part * bytes_of(conversion_.from), box_[0].source_stride, count},
                 values_.data());
      if (conversion_.scale.exists || conversion_.bias.exists) apply_factors(at, count);
      if (conversion_.conjugates && part == 1)
        std::transform(values_.begin(), values_.begin() + count, values_.begin(), std::negate());
      encode_row(conversion_.to, conversion_.saturates, values_.data(),
                 {destination_of(at) + part * bytes_of(conversion_.to), box_[0].destination_stride,
                  count});
    }
  }

  void apply_factors(const Position& at, Int count) {
    const auto read = [&](const Factor& factor, double number, const std::byte* tensor, int lane,
                          Row& row) {
      if (factor.format == numbers::kNone) return void(std::fill_n(row.begin(), count, number));
      decode_row(factor.format,
                 {const_cast<std::byte*>(tensor) + at.lanes[lane], box_[0].lanes[lane], count},
                 row.data());
    };
    read(conversion_.scale, problem_.values.scale, bases_.scale, kScaleLane, scales_);
    read(conversion_.bias, problem_.values.bias, bases_.bias, kBiasLane, biases_);
    const bool is_double = conversion_.works_in_double();
    for (Int i = 0; i < count; ++i) {
      values_[i] = is_double
                       ? std::fma(values_[i], scales_[i], biases_[i])
                       : std::fma(static_cast<float>(values_[i]), static_cast<float>(scales_[i]),
                                  static_cast<float>(biases_[i]));
    }
  }

  const Canonical& problem_;
  const Conversion& conversion_;
  const HostBases& bases_;
  const PerAxis<Axis>& box_;
  bool is_remapped_;
  Row values_;
  Row scales_;
  Row biases_;
};

}  // namespace

Position Position::moved(const Axis& axis, Int steps) const {
  Position next{source + steps * axis.source_stride, destination + steps * axis.destination_stride};
  for (int lane = 0; lane < kLanes; ++lane)
    next.lanes[lane] = lanes[lane] + steps * axis.lanes[lane];
  return next;
}

void convert_box(const Canonical& problem, const HostBases& bases, const Position& corner,
                 const PerAxis<Axis>& box) {
  BoxConverter(problem, bases, box).convert(corner, box.size());
}

}  // namespace permuted
