#include "server/gpu/expected.hpp"

#include <cmath>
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

// The part from `offset` on of an endless row of ordinary numbers. They repeat with a long, odd
// period, so that a large input is quick to make.
void write_numbers(Format format, std::span<std::byte> to, Int offset) {
  constexpr Int kPeriod = 100'003;
  std::vector<double> values(kPeriod);
  for (Int i = 0; i < kPeriod; ++i) {
    values[i] = format == numbers::kBool ? static_cast<double>(noise_word(i) % 2)
                                         : 0.5 + static_cast<double>(noise_word(i) % 1536) / 1024;
  }
  std::vector<std::byte> period(kPeriod * bytes_of(format));
  encode_row(format, false, values.data(), {period.data(), bytes_of(format), kPeriod});
  for (std::size_t done = 0, count = 0; done < to.size(); done += count) {
    const std::size_t start = (offset + done) % period.size();
    count = std::min(period.size() - start, to.size() - done);
    std::memcpy(&to[done], &period[start], count);
  }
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
  write_source(source_numbers(problem), {lowest, static_cast<std::size_t>(span.bytes())},
               source_origin + span.begin);
  Addresses addresses{destination, lowest - span.begin};
  PerOperand<std::vector<std::byte>> operands;
  for (OperandId id = kSides; id < kOperandCount; ++id) {
    operands[id] = make_operand(problem, id);
    addresses.set(id, operands[id].data() - problem.operands[id].span.begin);
  }
  host_copy(problem, addresses);
}

bool is_near(Format format, const std::byte* actual, const std::byte* expected) {
  const double a = decode_number(format, actual);
  const double b = decode_number(format, expected);
  const double step = bytes_of(format) == 1 ? 0.25 : bytes_of(format) == 2 ? 0x1p-6 : 0x1p-12;
  const double bound = step * std::max({std::abs(a), std::abs(b), 1.0});
  return std::isfinite(bound) && std::abs(a - b) <= (is_integer(format) ? 1 : bound);
}

}  // namespace

std::optional<Int> first_difference(const Problem& problem, std::span<const std::byte> actual,
                                    const std::byte* expected) {
  if (std::memcmp(actual.data(), expected, actual.size()) == 0) return std::nullopt;
  const Format format = format_of(problem.destination().dtype);
  const bool is_exact = problem.stages.expression.is_exact();
  const Int width = is_exact ? 1 : bytes_of(format);
  for (Int at = 0; at < std::ssize(actual); at += width) {
    if (std::memcmp(&actual[at], expected + at, width) == 0) continue;
    if (is_exact || !is_near(format, &actual[at], expected + at)) return at;
  }
  return std::nullopt;
}

Format source_numbers(const Problem& problem) {
  const Expression& expression = problem.stages.expression;
  const bool has_slow_cases =
      !expression.is_exact() || std::ranges::any_of(expression.nodes(), [](const Node& node) {
        if (node.kind != Node::Kind::kOperation) return false;
        return all_operations()[node.index] == "Divide" || all_operations()[node.index] == "Sqrt";
      });
  return has_slow_cases ? format_of(problem.source().dtype) : numbers::kNone;
}

void write_source(Format format, std::span<std::byte> to, Int offset) {
  if (format != numbers::kNone) return write_numbers(format, to, offset);
  in_parts(std::ssize(to), kMiB,
           [&](Int begin, Int end) { write_some_noise(&to[begin], offset + begin, end - begin); });
}

std::vector<std::byte> make_operand(const Problem& problem, OperandId id) {
  const View& view = problem.operands[id];
  const PageAxis& pages = problem.values.pages;
  if (!view.has_memory()) return {};
  if (id >= kStridedOperands)
    return make_indices(pages.count, pages.extents[id - kStridedOperands], view.dtype.bytes);
  std::vector<std::byte> data(view.span.bytes());
  write_numbers(format_of(view.dtype), data, 0);
  return data;
}

void write_expected(const Problem& problem, std::byte* destination, Int source_origin) {
  if (problem.stages.exist()) return write_by_host_copy(problem, destination, source_origin);
  in_parts(problem.elements(), kMiB, [&](Int begin, Int end) {
    write_by_plain_loop(problem, destination, source_origin, begin, end);
  });
}

}  // namespace permuted
