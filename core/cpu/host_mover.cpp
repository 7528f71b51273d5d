#include "core/cpu/host_mover.hpp"

#include <numeric>

#include "core/cpu/host_nibbles.hpp"
#include "core/cpu/host_stages.hpp"
#include "core/cpu/vectors/vectors.hpp"

namespace permuted {
namespace {

using vectors::kCacheLineBytes;

// A result this large would not stay in the cache anyway, so it is written past it.
constexpr Int kStreamedBytes = 16 * kMiB;
// Runs this long on both sides need no buffer.
constexpr Int kLongRunBytes = 2 * kKiB;
// How far ahead memory is asked for.
constexpr Int kRunsAhead = 4;
constexpr Int kBytesAhead = 4 * kKiB;

// How many of the first axes are contiguous on both sides, and the elements that they hold.
std::pair<std::size_t, Int> common_run(const Canonical& problem, const Box& box) {
  std::size_t axes = 0;
  Int count = 1;
  for (; axes < box.size() && box[axes].source_stride() == count * problem.source().element_bytes &&
         box[axes].destination_stride() == count * problem.destination().element_bytes;
       ++axes)
    count *= box[axes].extent;
  return {axes, count};
}

// For runs that span the first `run_axes` axes.
bool writes_whole_lines(const HostTile& tile, const HostBases& bases, std::size_t run_axes,
                        Int run_bytes) {
  auto bits = reinterpret_cast<Int>(bases[kDestination] + tile.corner[kDestination]) | run_bytes;
  for (const Axis& axis : axes_from(tile.box, run_axes)) bits |= axis.destination_stride();
  return bits % kCacheLineBytes == 0;
}

// Only whole lines can be streamed. The others are read before they are written.
void prefetch_partial_lines(const std::byte* run, Int bytes) {
  for (const std::byte* end : {run, run + bytes}) {
    if (reinterpret_cast<std::uintptr_t>(end) % kCacheLineBytes != 0) __builtin_prefetch(end, 1);
  }
}

}  // namespace

HostMover::HostMover(const Canonical& problem, Int most_elements)
    : problem_(problem),
      element_bytes_(problem.source().element_bytes),
      buffer_bytes_(
          round_up(most_elements * element_bytes_ + vectors::kVectorBytes, kCacheLineBytes)),
      streams_(problem.elements() * problem.pages() * problem.destination().element_bytes >=
                   kStreamedBytes &&
               !problem.stages.in_place && !problem.stages.expression.reads(kDestination)),
      expression_(problem.stages.expression.empty() ? nullptr
                                                    : std::make_unique<HostExpression>(problem)) {}

HostMover::~HostMover() {
  if (streams_) vectors::finish_streams();
}

void HostMover::move(HostTile tile, HostBases bases) {
  if (problem_.stages.has_nibbles) {
    reorder(tile, bases);
    return pack_box(bases[kDestination], tile.corner[kDestination], bases[kSource], tile.box);
  }
  if (problem_.stages.in_place) save_source(tile, bases);
  if (problem_.is_remapped() || has_padding(problem_, tile.corner, tile.box))
    return convert_box(problem_, bases, tile.corner, tile.box, expression_.get());
  const auto [axes, count] = common_run(problem_, tile.box);
  if (streams_ && !expression_ && axes < tile.box.size() &&
      writes_whole_lines(tile, bases, axes, count * element_bytes_))
    return stream_lines(tile, bases, axes, count * element_bytes_);
  // In place, a tile may be as large as the tensor.
  const bool is_buffered =
      axes < tile.box.size() && count * element_bytes_ < kLongRunBytes && buffer_bytes_ <= kMiB;
  if (is_buffered && count * element_bytes_ < kCacheLineBytes) {
    reorder(tile, bases);
  } else if (is_buffered && (streams_ || expression_)) {
    // Whole cache lines may be read in any order. The buffer makes the destination's runs long.
    fetch(tile, bases, kDestination);
  }
  emit(tile, bases);
}

std::byte* HostMover::buffer(int number) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  if (!buffers_)
    buffers_ = std::make_unique_for_overwrite<std::byte[]>(2 * buffer_bytes_ + kCacheLineBytes);
  const auto address = reinterpret_cast<std::uintptr_t>(buffers_.get());
  return buffers_.get() + (0 - address) % kCacheLineBytes + number * buffer_bytes_;
}

// Copies all that the tile's source spans, and points the tile at that copy.
void HostMover::save_source(HostTile& tile, HostBases& bases) {
  Span span{0, element_bytes_};
  for (const Axis& axis : tile.box)
    (axis.source_stride() < 0 ? span.begin : span.end) += (axis.extent - 1) * axis.source_stride();
  const std::byte* source = bases[kSource] + tile.corner[kSource];
  saved_.assign(source + span.begin, source + span.end);
  bases[kSource] = saved_.data();
  tile.corner[kSource] = -span.begin;
}

// Points the tile at a dense copy of its source, in the order of this side.
void HostMover::fetch(HostTile& tile, HostBases& bases, OperandId side) {
  std::byte* to = buffer(0);
  const std::byte* base = std::exchange(bases[kSource], to);
  const Int corner = std::exchange(tile.corner[kSource], 0);
  PerAxis<Axis*> order;
  for (Axis& axis : tile.box) order.push_back(&axis);
  if (side == kSource) {
    std::ranges::sort(order, {},
                      [](const Axis* axis) { return std::pair(reading_order(*axis), axis); });
  }
  Box reading;
  for (Int stride = element_bytes_; Axis * axis : order) {
    reading.push_back({axis->extent, {axis->source_stride(), stride}});
    axis->strides[kSource] = stride;
    stride *= axis->extent;
  }
  merge_neighbours(reading);
  if (problem_.stages.has_nibbles) return unpack_box(to, base, corner, reading);
  const std::byte* source = base + corner;
  const Int run_bytes = reading[0].extent * element_bytes_;
  if (reading[0].source_stride() != element_bytes_ || run_bytes < kCacheLineBytes)
    return copy_box(to, source, reading, element_bytes_);
  list_offsets(axes_from(reading, 1), kSource, starts_);
  vectors::gather_runs(starts_, run_bytes, source, to);
}

// The same in the destination's order, for a source that must be read in its own.
void HostMover::reorder(HostTile& tile, HostBases& bases) {
  fetch(tile, bases, kSource);
  Box turning;
  for (Int stride = element_bytes_; Axis & axis : tile.box) {
    turning.push_back({axis.extent, {axis.source_stride(), stride}});
    axis.strides[kSource] = stride;
    stride *= axis.extent;
  }
  merge_neighbours(turning);
  if (turning.size() <= 1) return;
  turner_.turn(turning, element_bytes_, buffer(0), buffer(1));
  bases[kSource] = buffer(1);
}

// Whole lines may be written in any order, so the source is read in its own, with no buffer.
void HostMover::stream_lines(HostTile& tile, const HostBases& bases, std::size_t run_axes,
                             Int run_bytes) {
  const auto outer = std::span(tile.box.data(), tile.box.size()).subspan(run_axes);
  std::ranges::sort(outer, {}, reading_order);
  list_offsets(outer, kSource, starts_);
  list_offsets(outer, kDestination, destination_starts_);
  vectors::stream_runs({run_bytes, starts_, destination_starts_},
                       bases[kSource] + tile.corner[kSource],
                       bases[kDestination] + tile.corner[kDestination]);
}

void HostMover::emit(const HostTile& tile, const HostBases& bases) {
  const auto& [corner, box] = tile;
  auto [axes, count] = common_run(problem_, box);
  if (!expression_ && (!streams_ || count * element_bytes_ < kCacheLineBytes))
    return copy_box(bases[kDestination] + corner[kDestination], bases[kSource] + corner[kSource],
                    box, element_bytes_);
  if (axes == 0) return convert_box(problem_, bases, corner, box, expression_.get());
  // Further inputs are found once for each run, so a run is no longer than it takes to fill the
  // vectors.
  while (problem_.stages.expression.further_inputs() > 0 &&
         count / box[axes - 1].extent >= HostExpression::kMaxCount / 4)
    count /= box[--axes].extent;
  const std::span<const Axis> run(box.data(), axes);
  const Int run_count = count;
  const Int written_bytes = count * problem_.destination().element_bytes;
  const Int ahead = axes < box.size() ? kRunsAhead * box[axes].destination_stride() : 0;
  for_each_index(axes_from(box, axes), corner, [&](const Offsets& at) {
    const std::byte* from = bases[kSource] + at[kSource];
    std::byte* to = bases[kDestination] + at[kDestination];
    if (streams_) prefetch_partial_lines(to + ahead, written_bytes);
    if (!expression_) return vectors::stream(to, from, written_bytes);
    expression_->start_run(bases, at, run);
    convert_run(from, to, run_count);
  });
}

// After the first, each slice starts on a cache line of the destination.
void HostMover::convert_run(const std::byte* from, std::byte* to, Int count) {
  const Int written = problem_.destination().element_bytes;
  alignas(kCacheLineBytes) std::array<std::byte, HostExpression::kMaxCount * kChunkBytes> results;
  Int lag = static_cast<Int>(reinterpret_cast<std::uintptr_t>(to) % kCacheLineBytes) / written;
  for (Int done = 0, slice = 0; done < count; done += slice) {
    slice = std::min(HostExpression::kMaxCount - std::exchange(lag, 0), count - done);
    std::byte* destination = to + done * written;
    // The hardware's prefetcher stops while a slice is worked on, and at the end of each page.
    const Int end = std::min(count * element_bytes_, (done + slice) * element_bytes_ + kBytesAhead);
    for (Int byte = done * element_bytes_ + kBytesAhead; byte < end; byte += kCacheLineBytes)
      __builtin_prefetch(from + byte, 0, 2);
    expression_->evaluate(done, slice, from + done * element_bytes_, destination,
                          streams_ ? results.data() : destination);
    if (streams_) vectors::stream(destination, results.data(), slice * written);
  }
}

}  // namespace permuted
