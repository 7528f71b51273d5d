#include "core/cpu/host_stages.hpp"

#include <cmath>
#include <cstring>

#include "core/lower/conversion.hpp"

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
        is_remapped_(problem.is_remapped()),
        has_factors_(problem.stages.has_factors()) {}

  // NOLINTNEXTLINE(misc-no-recursion): one level an axis
  void convert(const Tracks& corner, std::size_t axes) {
    if (axes == 1) return convert_row(corner);
    for (Int i = 0; i < box_[axes - 1].extent; ++i)
      convert(moved(corner, box_[axes - 1], i), axes - 1);
  }

 private:
  [[nodiscard]] bool is_padding(const Tracks& at) const {
    for (int track = kFirstGuardTrack; track < kFirstGuardTrack + problem_.stages.guards; ++track) {
      if (at[track] >= problem_.values.limit_of(track)) return true;
    }
    return false;
  }

  // Converts a row in stretches that are evenly spaced in memory, and hold no padding.
  void convert_row(const Tracks& start) {
    const Axis& axis = box_[0];
    for (Int first = 0, count = 0; first < axis.extent; first += count) {
      const Tracks at = moved(start, axis, first);
      count = is_remapped_ ? 1 : std::min(kRowElements, axis.extent - first);
      if (is_padding(at)) {
        count = 1;
        if (!problem_.stages.crops)
          std::memcpy(address_of(kDestination, at), problem_.values.fill,
                      problem_.destination().element_bytes);
        continue;
      }
      while (is_padding(moved(at, axis, count - 1))) --count;
      conversion_.exists() ? convert_stretch(at, count) : copy_stretch(at, count);
    }
  }

  [[nodiscard]] std::byte* address_of(OperandId side, const Tracks& at) const {
    return bases_[side] + problem_.sides[side].remap(at[side]);
  }

  void copy_stretch(const Tracks& at, Int count) const {
    std::byte* to = address_of(kDestination, at);
    const std::byte* from = address_of(kSource, at);
    for (Int i = 0; i < count; ++i)
      std::memcpy(to + i * box_[0].destination_stride(), from + i * box_[0].source_stride(),
                  problem_.source().element_bytes);
  }

  // These are the cases in which numbers::cast does not simply decode and encode.
  [[nodiscard]] bool keeps_integers_exact() const {
    if (has_factors_ || !is_integer(conversion_.from)) return false;
    return is_integer(conversion_.to) ||
           (bytes_of(conversion_.from) == 8 && conversion_.to != numbers::kFloat64);
  }

  void cast_integers(const Tracks& at, Int count) {
    const NumberRow to{address_of(kDestination, at), box_[0].destination_stride(), count};
    std::array<numbers::Whole, kRowElements> wholes;
    decode_integers(conversion_.from, {address_of(kSource, at), box_[0].source_stride(), count},
                    wholes.data());
    if (is_integer(conversion_.to))
      return encode_integers(conversion_.to, conversion_.saturates, wholes.data(), to);
    std::transform(wholes.begin(), wholes.begin() + count, values_.begin(),
                   numbers::to_sticky_double);
    encode_row(conversion_.to, conversion_.saturates, values_.data(), to);
  }

  void convert_stretch(const Tracks& at, Int count) {
    if (keeps_integers_exact()) return cast_integers(at, count);
    for (int part = 0; part < conversion_.parts(); ++part) {
      decode_row(conversion_.from,
                 {address_of(kSource, at) + part * bytes_of(conversion_.from),
                  box_[0].source_stride(), count},
                 values_.data());
      if (has_factors_) apply_factors(at, count);
      if (conversion_.conjugates && part == 1)
        std::transform(values_.begin(), values_.begin() + count, values_.begin(), std::negate());
      encode_row(conversion_.to, conversion_.saturates, values_.data(),
                 {address_of(kDestination, at) + part * bytes_of(conversion_.to),
                  box_[0].destination_stride(), count});
    }
  }

  void read_factor(OperandId id, const Tracks& at, Int count) {
    const numbers::Format format = problem_.stages.operands[id].format;
    Row& row = factors_[id - kSides];
    if (format == numbers::kNone) {
      std::fill_n(row.begin(), count, problem_.values.number_of(id));
    } else {
      decode_row(format, {bases_[id] + at[id], box_[0].strides[id], count}, row.data());
    }
  }

  void apply_factors(const Tracks& at, Int count) {
    for (const OperandRow& row : kFactorRows) read_factor(row.id, at, count);
    const Row& scales = factors_[kScale - kSides];
    const Row& biases = factors_[kBias - kSides];
    const bool is_double = problem_.stages.works_in_double();
    for (Int i = 0; i < count; ++i) {
      values_[i] = is_double
                       ? std::fma(values_[i], scales[i], biases[i])
                       : std::fma(static_cast<float>(values_[i]), static_cast<float>(scales[i]),
                                  static_cast<float>(biases[i]));
    }
  }

  const Canonical& problem_;
  const Conversion& conversion_;
  const HostBases& bases_;
  const PerAxis<Axis>& box_;
  bool is_remapped_;
  bool has_factors_;
  Row values_;
  std::array<Row, kFactors> factors_;
};

}  // namespace

void convert_box(const Canonical& problem, const HostBases& bases, const Tracks& corner,
                 const PerAxis<Axis>& box) {
  BoxConverter(problem, bases, box).convert(corner, box.size());
}

}  // namespace permuted
