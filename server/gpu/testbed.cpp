#include "server/gpu/testbed.hpp"

#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "core/base/error.hpp"
#include "core/cpu/workers.hpp"
#include "core/launch/addresses.hpp"
#include "server/gpu/expected.hpp"

namespace permuted {
namespace {

constexpr Int kMarginBytes = 4 * kKiB;
constexpr unsigned char kPoison = 0xA5;
constexpr Int kLaunchesPerBurst = 8;
// The total size of the buffers that a timing rotates through: many times the L2 cache.
constexpr Int kRotatedBytes = 400'000'000;
constexpr Int kMaxRotations = 512;
constexpr Int kStagingBytes = 64 * kMiB;
constexpr Int kTaskBytes = kMiB;

// In a graph, a copy is a fifth slower unless it splits into at most 65,536 rows of whole 4 KiB.
// That would flatter odd shapes.
Int timed_copy_bytes(const Problem& problem) {
  const Int bytes = copy_equivalent_bytes(problem);
  const auto pages_per_row = std::bit_ceil<std::uint64_t>(ceil_div(bytes, 256 * kMiB));
  return round_up(bytes, 4 * kKiB * static_cast<Int>(pages_per_row));
}

Int bytes_read_of(const View& view, const Problem& problem) {
  Int read = view.dtype.bytes * problem.values.pages.count;
  for (std::size_t i = 0; i < view.strides.size(); ++i)
    read *= view.strides[i] == 0 ? 1 : problem.shape[i];
  // Padding is not read.
  return std::min(read, view.span.bytes());
}

// A small input, such as a bias, stays in the cache in real programs too.
bool is_rotated(const View& input, const Problem& problem) {
  return 8 * input.span.bytes() >= problem.bytes();
}

}  // namespace

Int copy_equivalent_bytes(const Problem& problem) {
  // What is cropped is not written.
  const Int written = std::min(problem.bytes(), problem.destination().span.bytes());
  Int bytes = problem.stages.expression.reads(kDestination) ? 2 * written : written;
  for (const View& view : std::span(problem.operands).first(kStridedOperands))
    bytes += view.is_written ? 0 : bytes_read_of(view, problem);
  return ceil_div(bytes, 2);
}

Testbed::Placement Testbed::place(const View& view) {
  const Int origin =
      round_up(kMarginBytes - view.span.begin, kMarginBytes) + view.alignment % kFullAlignment;
  return {origin, round_up(origin + view.span.end + kMarginBytes, kMarginBytes)};
}

Int Testbed::rotations(const Problem& problem, Int room) {
  const Int wanted = ceil_div(kRotatedBytes, bytes_needed(problem));
  return std::clamp<Int>(std::min(wanted, room / bytes_needed(problem)), 1, kMaxRotations);
}

Int Testbed::bytes_needed(const Problem& problem) {
  const Int copied = timed_copy_bytes(problem);
  Int bytes = std::max(place(problem.source()).pitch, copied) +
              std::max(place(problem.destination()).pitch, copied);
  for (const View& view : std::span(problem.operands).subspan(kSides))
    bytes += is_rotated(view, problem) ? view.span.bytes() : 0;
  return bytes;
}

void Testbed::load(const Problem& problem, Int room) {
  if (problem.stages.list_capacity > 0)
    reject("list_length: a list cannot be timed; time one of its tensors");
  check_same_span(problem);
  problem_ = problem;
  has_expected_ = false;
  rotations_ = rotations(problem, room);
  source_at_ = place(problem.source());
  destination_at_ = place(problem.destination());
  source_at_.pitch = std::max(source_at_.pitch, timed_copy_bytes(problem));
  destination_at_.pitch = std::max(destination_at_.pitch, timed_copy_bytes(problem));
  for (OperandId id = kSides; id < kOperandCount; ++id) load_further(id);
  const Int source_bytes = rotations_ * source_at_.pitch;
  const Int destination_bytes = rotations_ * destination_at_.pitch;
  if (!destination_ || std::cmp_less(destination_->bytes(), destination_bytes))
    destination_.emplace(destination_bytes);
  const bool has_other_contents = numbers_ != source_numbers(problem);
  numbers_ = source_numbers(problem);
  if (!source_ || has_other_contents || std::cmp_less(source_->bytes(), source_bytes))
    fill_source(source_bytes);
}

void Testbed::load_further(OperandId id) {
  const View& view = problem_.operands[id];
  operands_[id].reset();
  if (!view.has_memory()) return;
  const std::vector<std::byte> contents = make_operand(problem_, id);
  // No kernel assumes more of such an operand than the alignment of a chunk.
  const Int origin = round_up(-view.span.begin, kFullAlignment) + view.alignment % kChunkBytes;
  const Int pitch = round_up(origin + view.span.end, kFullAlignment);
  const Int copies = is_rotated(view, problem_) ? rotations_ : 1;
  operands_at_[id] = {origin, copies > 1 ? pitch : 0};
  const DeviceBuffer& buffer = operands_[id].emplace(copies * pitch);
  for (Int copy = 0; copy < copies; ++copy)
    buffer.upload(copy * pitch + origin + view.span.begin, contents);
}

void Testbed::fill_source(Int bytes) {
  source_.emplace(bytes);
  for (Int start = 0; start < bytes; start += kStagingBytes) {
    staging_.resize(std::min(kStagingBytes, bytes - start));
    write_source(numbers_, staging_, start);
    source_->upload(start, staging_);
  }
}

void Testbed::compute_expected() {
  if (std::ssize(expected_) < destination_at_.pitch) expected_.resize(destination_at_.pitch);
  in_parts(destination_at_.pitch, kTaskBytes,
           [&](Int begin, Int end) { std::memset(&expected_[begin], kPoison, end - begin); });
  write_expected(problem_, &expected_[destination_at_.origin], source_at_.origin);
  has_expected_ = true;
}

Addresses Testbed::addresses(Int rotation) const {
  const auto address = [&](const DeviceBuffer& buffer, const Placement& at) {
    return as_pointer(buffer.address() + rotation * at.pitch + at.origin);
  };
  Addresses all{address(*destination_, destination_at_), address(*source_, source_at_)};
  if (problem_.stages.in_place) all.set(kSource, all[kDestination]);
  for (OperandId id = kSides; id < kOperandCount; ++id) {
    if (operands_[id]) all.set(id, address(*operands_[id], operands_at_[id]));
  }
  return all;
}

std::string Testbed::fault_of(const Launcher& launch) {
  const Int bytes = destination_at_.pitch;
  check(driver().cuMemsetD8Async(destination_->address(), kPoison, bytes, stream_.get()),
        "fill the destination");
  if (const Span& span = problem_.source().span; problem_.stages.in_place) {
    check(driver().cuMemcpyDtoDAsync(destination_->address() + destination_at_.origin + span.begin,
                                     source_->address() + source_at_.origin + span.begin,
                                     span.bytes(), stream_.get()),
          "fill the destination");
  }
  launch(addresses(0), stream_.get());
  if (!has_expected_) compute_expected();
  check(driver().cuStreamSynchronize(stream_.get()), "run the kernel");
  staging_.resize(std::max(std::ssize(staging_), std::min(kStagingBytes, bytes)));
  for (Int start = 0; start < bytes; start += kStagingBytes) {
    const std::span actual(staging_.data(), std::min(kStagingBytes, bytes - start));
    destination_->download(start, actual);
    std::atomic<Int> wrong = -1;
    in_parts(std::ssize(actual), 8 * kTaskBytes, [&](Int begin, Int end) {
      if (const std::optional<Int> at = first_difference(
              problem_, actual.subspan(begin, end - begin), &expected_[start + begin]))
        wrong = begin + *at;
    });
    if (wrong < 0) continue;
    return fmt::format("a wrong byte at offset {} of the destination",
                       start + wrong - destination_at_.origin);
  }
  return "";
}

double Testbed::time(const Launcher& launch, int bursts) {
  return time_rotating([&](Int rotation) { launch(addresses(rotation), stream_.get()); }, bursts);
}

double Testbed::time_copy(int bursts) {
  const Int wanted = copy_equivalent_bytes(problem_);
  const Int copied = timed_copy_bytes(problem_);
  const double seconds = time_rotating(
      [&](Int rotation) {
        check(driver().cuMemcpyDtoDAsync(destination_->address() + rotation * destination_at_.pitch,
                                         source_->address() + rotation * source_at_.pitch, copied,
                                         stream_.get()),
              "copy on the GPU");
      },
      bursts);
  // A small copy's time is that of a launch, whatever its size.
  if (copied < kMiB) return seconds;
  return seconds * static_cast<double>(wanted) / static_cast<double>(copied);
}

double Testbed::time_rotating(const std::function<void(Int)>& enqueue, int bursts) {
  const Driver& cuda = driver();
  constexpr std::string_view kAction = "time the kernel";
  const Int launches = round_up(kLaunchesPerBurst, rotations_);
  const Owned<CUgraphExec> graph = capture_graph(stream_.get(), [&] {
    for (Int i = 0; i < launches; ++i) enqueue(i % rotations_);
  });
  const auto burst = [&] { check(cuda.cuGraphLaunch(graph.get(), stream_.get()), kAction); };

  // Nothing waits between the warm-up and the bursts, so the GPU is never idle while it is timed.
  burst();
  std::vector<Owned<CUevent>> marks;
  for (int i = 0; i <= bursts; ++i) {
    if (i > 0) burst();
    check(cuda.cuEventRecord(marks.emplace_back(make_event()).get(), stream_.get()), kAction);
  }
  check(cuda.cuStreamSynchronize(stream_.get()), kAction);
  std::vector<float> milliseconds(bursts);
  for (int i = 0; i < bursts; ++i)
    check(cuda.cuEventElapsedTime(&milliseconds[i], marks[i].get(), marks[i + 1].get()), kAction);
  std::ranges::sort(milliseconds);
  return milliseconds[bursts / 2] * 1e-3 / static_cast<double>(launches);
}

}  // namespace permuted
