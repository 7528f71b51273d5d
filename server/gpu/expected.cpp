#include "server/gpu/expected.hpp"

#include <cstring>
#include <numeric>

#include "core/cpu/host_copy.hpp"
#include "core/cpu/workers.hpp"
#include "core/expression/formats.hpp"
#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

// SplitMix64.
std::uint64_t noise_word(std::uint64_t index) {
  std::uint64_t x = (index + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

void write_some_noise(std::byte* to, Int offset, Int bytes) {
  std::uint64_t word = noise_word(offset / 8) >> (offset % 8 * 8);
  for (Int i = 0; i < bytes; ++i, word >>= 8) {
    if (i > 0 && (offset + i) % 8 == 0) word = noise_word((offset + i) / 8);
    to[i] = static_cast<std::byte>(word);
  }
}

// The plain loop, over the flat indices from `begin` to `end` with the destination's innermost axis
// fastest. It shares no index arithmetic with the kernels or the canonical form.
void write_by_plain_loop(const Problem& problem, std::byte* destination, Int source_origin,
                         Int begin, Int end) {
  struct Counter {
    Int extent, source_step, destination_step, index;
  };
  const Int bytes = problem.source().dtype.bytes;
  std::vector<Counter> counters;
  for (std::size_t i = 0; i < problem.shape.size(); ++i) {
    counters.push_back({problem.shape[i], problem.source().strides[i] * bytes,
                        problem.destination().strides[i] * bytes, 0});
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
    write_some_noise(destination + problem.destination().remap(to),
                     source_origin + problem.source().remap(from), bytes);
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

// They repeat with a long, odd period, so that a large input is quick to make.
std::vector<std::byte> make_numbers(Format format, Int bytes) {
  constexpr Int kPeriod = 100'003;
  const Int width = bytes_of(format);
  std::vector<std::byte> data(bytes);
  std::vector<double> values(std::min(bytes / width, kPeriod));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = format == numbers::kBool ? static_cast<double>(noise_word(i) % 2)
                                         : 0.5 + static_cast<double>(noise_word(i) % 1536) / 1024;
  }
  encode_row(format, false, values.data(), {data.data(), width, std::ssize(values)});
  for (Int at = kPeriod * width; at < bytes; at += kPeriod * width)
    std::memcpy(&data[at], data.data(), std::min(kPeriod * width, bytes - at));
  return data;
}

// Distinct page indices at random. Once all `extent` pages are used, the remaining indices are -1,
// so those pages are skipped.
std::vector<std::byte> make_indices(Int count, Int extent, Int index_bytes) {
  std::vector<std::byte> data(count * index_bytes);

  std::vector<Int> pool(extent);
  std::iota(pool.begin(), pool.end(), 0);
  for (Int i = 0; i < count; ++i) {
    if (i < extent) std::swap(pool[i], pool[i + noise_word(i) % (extent - i)]);
    const Int index = i < extent ? pool[i] : -1;
    std::memcpy(&data[i * index_bytes], &index, index_bytes);
  }
  return data;
}

// The CPU path shares no index arithmetic with the kernels, and the tests hold it to a plain loop.
void write_by_host_copy(const Problem& problem, std::byte* destination, Int source_origin) {
  const Span& span = problem.source().span;
  std::vector<std::byte> source(problem.stages.in_place ? 0 : span.bytes());
  std::byte* lowest = problem.stages.in_place ? destination + span.begin : source.data();
  write_noise({lowest, static_cast<std::size_t>(span.bytes())}, source_origin + span.begin);
  Addresses addresses{destination, lowest - span.begin};
  PerOperand<std::vector<std::byte>> operands;
  for (OperandId id = kSides; id < kOperandCount; ++id) {
    operands[id] = make_operand(problem, id);
    addresses.set(id, operands[id].data() - problem.operands[id].span.begin);
  }
  host_copy(problem, addresses);
}

}  // namespace

void write_noise(std::span<std::byte> to, Int offset) {
  in_parts(std::ssize(to), kMiB,
           [&](Int begin, Int end) { write_some_noise(&to[begin], offset + begin, end - begin); });
}

std::vector<std::byte> make_operand(const Problem& problem, OperandId id) {
  const View& view = problem.operands[id];
  const PageAxis& pages = problem.values.pages;
  if (!view.has_memory()) return {};
  if (id < kStridedOperands) return make_numbers(format_of(view.dtype), view.span.bytes());
  return make_indices(pages.count, pages.extents[id - kStridedOperands], view.dtype.bytes);
}

void write_expected(const Problem& problem, std::byte* destination, Int source_origin) {
  if (problem.stages.exist()) return write_by_host_copy(problem, destination, source_origin);
  in_parts(problem.elements(), kMiB, [&](Int begin, Int end) {
    write_by_plain_loop(problem, destination, source_origin, begin, end);
  });
}

}  // namespace permuted
