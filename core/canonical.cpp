#include "core/canonical.hpp"

namespace permuted {
namespace {

// Destination runs this long gain nothing from going on, so a further axis may run either way.
constexpr Int kLongRunBytes = 1024;

void reverse(Canonical& canonical, Axis& axis) {
  canonical.source_origin += (axis.extent - 1) * axis.source_stride;
  canonical.destination_origin += (axis.extent - 1) * axis.destination_stride;
  axis.source_stride = -axis.source_stride;
  axis.destination_stride = -axis.destination_stride;
}

// The first axis holds the bytes that are contiguous on both sides. Elements are cut from it.
void widen_elements(Canonical& canonical) {
  PerAxis<Axis>& axes = canonical.axes;
  Int bits = axes[0].extent | canonical.source_alignment | canonical.destination_alignment;
  for (std::size_t i = 1; i < axes.size(); ++i)
    bits |= axes[i].source_stride | axes[i].destination_stride;
  const Int granule =
      canonical.source_remap.granule(canonical.destination_remap.granule(kChunkBytes));
  const Int bytes = power_of_two_in(bits, granule);
  canonical.element_bytes = bytes;
  axes[0] = {axes[0].extent / bytes, bytes, bytes};
  if (axes[0].extent == 1 && axes.size() > 1) axes.erase(axes.begin());
}

}  // namespace

Int Canonical::elements() const {
  Int count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

void merge_neighbours(PerAxis<Axis>& axes) {
  if (axes.empty()) return;
  std::size_t last = 0;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    Axis& inner = axes[last];
    if (axes[i].source_stride == inner.source_stride * inner.extent &&
        axes[i].destination_stride == inner.destination_stride * inner.extent) {
      inner.extent *= axes[i].extent;
    } else {
      axes[++last] = axes[i];
    }
  }
  axes.resize(last + 1);
}

Canonical canonicalize(const Problem& problem) {
  Canonical canonical;
  canonical.source_span = problem.source.span;
  canonical.destination_span = problem.destination.span;
  canonical.source_remap = problem.source.remap;
  canonical.destination_remap = problem.destination.remap;
  canonical.reach = std::max({problem.source.span.bytes(), problem.destination.span.bytes(),
                              problem.source.remap_reach, problem.destination.remap_reach});

  const Int bytes = problem.dtype.bytes;
  PerAxis<Axis>& axes = canonical.axes;
  axes.push_back({bytes, 1, 1});
  for (std::size_t i = 0; i < problem.shape.size(); ++i) {
    axes.push_back({problem.shape[i], problem.source.strides[i] * bytes,
                    problem.destination.strides[i] * bytes});
    if (axes.back().destination_stride < 0) reverse(canonical, axes.back());
  }
  std::ranges::sort(axes.begin() + 1, axes.end(), {}, &Axis::destination_stride);
  merge_neighbours(axes);

  // A flipped axis that matters more to the source's runs is walked the source's way.
  for (Axis& axis : axes) {
    if (axis.source_stride < 0 && axis.destination_stride >= kLongRunBytes &&
        -axis.source_stride < axis.destination_stride) {
      reverse(canonical, axis);
    }
  }
  canonical.source_alignment = power_of_two_in(canonical.source_origin, problem.source.alignment);
  canonical.destination_alignment =
      power_of_two_in(canonical.destination_origin, problem.destination.alignment);
  widen_elements(canonical);
  return canonical;
}

}  // namespace permuted
