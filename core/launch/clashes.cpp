#include "core/launch/clashes.hpp"

#include <algorithm>

#include "core/launch/addresses.hpp"

namespace permuted {
namespace {

// An operand, or one member of its list, and the stretch of addresses that it lies in.
struct Stretch {
  OperandId id;
  Int address;
  Int begin;
  Int end;
  int tensor;  // One tensor has two stretches if it wraps round a period.
  bool may_be_destination;
};

using Stretches = std::span<const Stretch>;

std::optional<Clash> clash_between(const Problem& problem, const Stretch& written,
                                   const Stretch& other) {
  if (written.id != kDestination || written.tensor == other.tensor) return std::nullopt;
  if (other.may_be_destination && other.address == written.address) return std::nullopt;
  const Int distance = written.address - other.address;
  const Overlap overlap = overlap_between(problem, written.id, other.id, distance);
  if (overlap == Overlap::kNo) return std::nullopt;
  return Clash{overlap, other.id, distance};
}

// Here and below, stretches are sorted by their beginnings.
std::optional<Clash> test_meeting_pairs(const Problem& problem, Stretches stretches) {
  for (auto first = stretches.begin(); first != stretches.end(); ++first) {
    for (auto second = first + 1; second != stretches.end() && second->begin < first->end;
         ++second) {
      if (auto clash = clash_between(problem, *first, *second)) return clash;
      if (auto clash = clash_between(problem, *second, *first)) return clash;
    }
  }
  return std::nullopt;
}

Int count_meeting_pairs(Stretches stretches) {
  Int pairs = 0;
  for (auto first = stretches.begin(); first != stretches.end(); ++first)
    pairs += std::ranges::lower_bound(first + 1, stretches.end(), first->end, {}, &Stretch::begin) -
             first - 1;
  return pairs;
}

// The same tensors, with their addresses taken modulo a period. Two that share a byte still meet,
// but interleaved ones come apart.
std::vector<Stretch> folded(const Problem& problem, Stretches stretches, Int period) {
  PerOperand<Int> widths{};
  for (OperandId id = 0; id < kOperandCount; ++id) widths[id] = width_modulo(problem, id, period);
  std::vector<Stretch> result;
  for (Stretch stretch : stretches) {
    stretch.begin = (stretch.begin % period + period) % period;
    stretch.end = stretch.begin + widths[stretch.id];
    result.push_back(stretch);
    if (stretch.end <= period) continue;
    stretch.begin -= period;
    stretch.end -= period;
    result.push_back(stretch);
  }
  std::ranges::sort(result, {}, &Stretch::begin);
  return result;
}

// A cluster is a run of stretches that is connected by their overlaps.
std::optional<Clash> find_in_cluster(const Problem& problem, Stretches cluster) {
  if (std::ranges::none_of(cluster, [](const Stretch& each) { return each.id == kDestination; }))
    return std::nullopt;
  Int fewest = count_meeting_pairs(cluster);
  std::vector<Stretch> best;
  for (const OperandRow& row : kSideRows) {
    if (fewest <= std::ssize(cluster)) break;
    for (const Int period : periods_of(problem, row.id)) {
      std::vector<Stretch> candidate = folded(problem, cluster, period);
      if (const Int pairs = count_meeting_pairs(candidate); pairs < fewest) {
        fewest = pairs;
        best = std::move(candidate);
      }
    }
  }
  return test_meeting_pairs(problem, best.empty() ? cluster : Stretches(best));
}

}  // namespace

std::optional<Clash> find_clash(const Problem& problem, const Addresses& addresses) {
  // No real address has these bits, and without them no sum here overflows.
  constexpr std::uintptr_t kAddressMask = ~std::uintptr_t{0} >> 2;
  const bool may_be_source = problem.stages.in_place || shares_pool(problem, addresses);
  boost::container::small_vector<Stretch, kOperandCount> all;
  for (OperandId id = 0; id < kOperandCount; ++id) {
    const Span& span = problem.operands[id].span;
    if (span.bytes() == 0) continue;
    const bool may_be_destination =
        problem.operands[id].may_be_destination || (id == kSource && may_be_source);
    for (const void* pointer : addresses.all(id)) {
      const auto address =
          static_cast<Int>(reinterpret_cast<std::uintptr_t>(pointer) & kAddressMask);
      all.push_back({id, address, address + span.begin, address + span.end,
                     static_cast<int>(all.size()), may_be_destination});
    }
  }
  std::ranges::sort(all, {}, &Stretch::begin);
  for (std::size_t first = 0, last = 0; first < all.size(); first = last) {
    Int end = all[first].end;
    for (++last; last < all.size() && all[last].begin < end; ++last)
      end = std::max(end, all[last].end);
    if (last - first == 1) continue;
    if (auto clash = find_in_cluster(problem, {&all[first], last - first})) return clash;
  }
  return std::nullopt;
}

}  // namespace permuted
