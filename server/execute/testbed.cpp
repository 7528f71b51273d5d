#include "server/execute/testbed.hpp"

#include <atomic>
#include <cstring>
#include <utility>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace permuted {
namespace {

constexpr Int kGuardBytes = 4 * kKiB;
constexpr unsigned char kPoison = 0xA5;
constexpr Int kLaunchesPerBurst = 8;
// Together several times the L2 cache.
constexpr Int kRotatedBytes = 128 * kMiB;
constexpr Int kMaxRotations = 128;
constexpr Int kStagingBytes = 64 * kMiB;
constexpr Int kTaskBytes = kMiB;

// The source is a function of the offset, so the host needs no copy of it. This is SplitMix64.
std::uint64_t noise_word(std::uint64_t index) {
  std::uint64_t x = (index + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

void write_noise(std::byte* to, Int offset, Int bytes) {
  std::uint64_t word = noise_word(offset / 8) >> (offset % 8 * 8);
  for (Int i = 0; i < bytes; ++i, word >>= 8) {
    if (i > 0 && (offset + i) % 8 == 0) word = noise_word((offset + i) / 8);
    to[i] = static_cast<std::byte>(word);
  }
}

// Calls task(begin, end) for consecutive parts of `count` items, on all cores.
void in_parts(Int count, Int part, const std::function<void(Int, Int)>& task) {
  parallel_for(ceil_div(count, part), usable_cores(),
               [&](Int i) { task(i * part, std::min(count, (i + 1) * part)); });
}

// The plain loop, over the flat indices from `begin` to `end` with the destination's innermost axis
// fastest. It shares no index arithmetic with the kernels or the canonical form.
void write_expected(const Problem& problem, std::byte* destination, Int source_origin, Int begin,
                    Int end) {
  struct Counter {
    Int extent, source_step, destination_step, index;
  };
  const Int bytes = problem.dtype.bytes;
  std::vector<Counter> counters;
  for (std::size_t i = 0; i < problem.shape.size(); ++i) {
    counters.push_back({problem.shape[i], problem.source.strides[i] * bytes,
                        problem.destination.strides[i] * bytes, 0});
  }
  std::ranges::sort(counters, {},
                    [](const Counter& counter) { return std::abs(counter.destination_step); });
  Int from = 0;
  Int to = 0;
  Int rest = begin;
  for (Counter& counter : counters) {
    counter.index = rest % counter.extent;
    rest /= counter.extent;
    from += counter.index * counter.source_step;
    to += counter.index * counter.destination_step;
  }
  for (Int flat = begin; flat < end; ++flat) {
    write_noise(destination + problem.destination.remap(to),
                source_origin + problem.source.remap(from), bytes);
    for (Counter& counter : counters) {
      const bool wraps = ++counter.index == counter.extent;
      const Int steps = wraps ? 1 - counter.extent : 1;
      from += steps * counter.source_step;
      to += steps * counter.destination_step;
      if (!wraps) break;
      counter.index = 0;
    }
  }
}

}  // namespace

Int copy_equivalent_bytes(const Problem& problem) {
  Int read = problem.dtype.bytes;
  for (std::size_t i = 0; i < problem.shape.size(); ++i)
    read *= problem.source.strides[i] == 0 ? 1 : problem.shape[i];
  return ceil_div(std::min(read, problem.source.span.bytes()) + problem.bytes(), 2);
}

Testbed::Placement Testbed::place(const View& view) {
  const Int origin =
      round_up(kGuardBytes - view.span.begin, kGuardBytes) + view.alignment % kFullAlignment;
  return {origin, round_up(origin + view.span.end + kGuardBytes, kGuardBytes)};
}

Int Testbed::rotations(const Problem& problem) {
  if (problem.bytes() > kGraphTimedBytes) return 1;
  const Int largest = std::max(place(problem.source).pitch, place(problem.destination).pitch);
  return std::min(ceil_div(kRotatedBytes, largest), kMaxRotations);
}

Int Testbed::bytes_needed(const Problem& problem) {
  const Int copied = round_up(copy_equivalent_bytes(problem), kGuardBytes);
  return rotations(problem) *
         (std::max(place(problem.source).pitch, copied) + place(problem.destination).pitch);
}

void Testbed::load(const Problem& problem) {
  problem_ = problem;
  has_expected_ = false;
  source_at_ = place(problem.source);
  destination_at_ = place(problem.destination);
  source_at_.pitch =
      std::max(source_at_.pitch, round_up(copy_equivalent_bytes(problem), kGuardBytes));
  const Int source_bytes = rotations(problem) * source_at_.pitch;
  const Int destination_bytes = rotations(problem) * destination_at_.pitch;
  if (!destination_ || std::cmp_less(destination_->bytes(), destination_bytes))
    destination_.emplace(destination_bytes);
  if (!source_ || std::cmp_less(source_->bytes(), source_bytes)) fill_source(source_bytes);
}

void Testbed::fill_source(Int bytes) {
  source_.emplace(bytes);
  for (Int start = 0; start < bytes; start += kStagingBytes) {
    staging_.resize(std::min(kStagingBytes, bytes - start));
    in_parts(std::ssize(staging_), kTaskBytes, [&](Int begin, Int end) {
      write_noise(&staging_[begin], start + begin, end - begin);
    });
    source_->upload(start, staging_);
  }
}

void Testbed::compute_expected() {
  if (std::ssize(expected_) < destination_at_.pitch) expected_.resize(destination_at_.pitch);
  in_parts(destination_at_.pitch, kTaskBytes,
           [&](Int begin, Int end) { std::memset(&expected_[begin], kPoison, end - begin); });
  in_parts(problem_.elements(), kTaskBytes, [&](Int begin, Int end) {
    write_expected(problem_, &expected_[destination_at_.origin], source_at_.origin, begin, end);
  });
  has_expected_ = true;
}

std::string Testbed::fault_of(const Launcher& launch) {
  const Int bytes = destination_at_.pitch;
  check(driver().cuMemsetD8Async(destination_->address(), kPoison, bytes, stream_.get()),
        "fill the destination");
  launch(destination_->address() + destination_at_.origin, source_->address() + source_at_.origin,
         stream_.get());
  if (!has_expected_) compute_expected();
  check(driver().cuStreamSynchronize(stream_.get()), "run the kernel");
  staging_.resize(std::max(std::ssize(staging_), std::min(kStagingBytes, bytes)));
  for (Int start = 0; start < bytes; start += kStagingBytes) {
    const std::span actual(staging_.data(), std::min(kStagingBytes, bytes - start));
    destination_->download(start, actual);
    std::atomic<bool> differs = false;
    in_parts(std::ssize(actual), 8 * kTaskBytes, [&](Int begin, Int end) {
      if (std::memcmp(&actual[begin], &expected_[start + begin], end - begin) != 0) differs = true;
    });
    if (!differs) continue;
    const Int wrong = std::mismatch(actual.begin(), actual.end(), expected_.begin() + start).first -
                      actual.begin();
    return fmt::format("a wrong byte at offset {} of the destination",
                       start + wrong - destination_at_.origin);
  }
  return "";
}

double Testbed::time(const Launcher& launch, int bursts) {
  return time_rotating(
      [&](Int rotation) {
        launch(destination_->address() + rotation * destination_at_.pitch + destination_at_.origin,
               source_->address() + rotation * source_at_.pitch + source_at_.origin, stream_.get());
      },
      bursts);
}

double Testbed::time_copy(int bursts) {
  return time_rotating(
      [&](Int rotation) {
        check(driver().cuMemcpyDtoDAsync(destination_->address() + rotation * destination_at_.pitch,
                                         source_->address() + rotation * source_at_.pitch,
                                         copy_equivalent_bytes(problem_), stream_.get()),
              "copy on the GPU");
      },
      bursts);
}

double Testbed::time_rotating(const std::function<void(Int)>& enqueue, int bursts) {
  const Driver& cuda = driver();
  constexpr std::string_view kAction = "time the kernel";
  const Int count = rotations(problem_);
  const bool uses_graph = problem_.bytes() <= kGraphTimedBytes;
  const Int launches = uses_graph ? round_up(4 * kLaunchesPerBurst, count) : kLaunchesPerBurst;
  const auto enqueue_all = [&] {
    for (Int i = 0; i < launches; ++i) enqueue(i % count);
  };
  const Owned<CUgraphExec> graph =
      uses_graph ? capture_graph(stream_.get(), enqueue_all) : Owned<CUgraphExec>(nullptr, nullptr);
  const auto burst = [&] {
    graph ? check(cuda.cuGraphLaunch(graph.get(), stream_.get()), kAction) : enqueue_all();
  };

  // Nothing waits between the warm-up and the bursts, so the GPU is never idle while it is timed.
  graph ? burst() : enqueue(0);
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
