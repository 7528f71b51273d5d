#include "core/classify/extent_ranges.hpp"

#include <boost/container_hash/hash.hpp>
#include <unordered_set>

#include "core/base/error.hpp"
#include "core/classify/problem_class.hpp"

namespace permuted {
namespace {

// Each shape takes about a microsecond to classify.
constexpr Int kMaxShapes = Int{1} << 24;

Int count_shapes(std::span<const ExtentRange> ranges, Int rank) {
  Int count = 1;
  for (const auto& [axis, first, last] : ranges) {
    if (axis < -rank || axis >= rank)
      reject("ranges: axis {} is out of range at rank {}", axis, rank);
    if (first < 0 || last < first || last > kMaxElements) {
      reject("ranges: {} to {} is not a rising range of extents from 0 to 2^40", first, last);
    }
    count = saturating_product(count, last - first + 1);
  }
  if (count > kMaxShapes) reject("ranges: they make {} shapes, over the limit of 2^24", count);
  return count;
}

}  // namespace

std::vector<Permutation> one_of_each_class(const Permutation& permutation,
                                           std::span<const ExtentRange> ranges,
                                           bool forces_strategy) {
  const Int rank = std::ssize(permutation.shape);
  const Int count = count_shapes(ranges, rank);
  std::unordered_set<ProblemClass, boost::hash<ProblemClass>> seen;
  std::vector<Permutation> found;
  Permutation member = permutation;
  Int refused = 0;
  for (Int index = 0; index < count; ++index) {
    Int rest = index;
    for (const auto& [axis, first, last] : ranges) {
      member.shape[(axis + rank) % rank] = first + rest % (last - first + 1);
      rest /= last - first + 1;
    }
    try {
      const Problem problem = lower(member);
      if (problem.elements() > 0 &&
          seen.insert(classify(canonicalize(problem), forces_strategy)).second)
        found.push_back(member);
    } catch (const SizesDoNotFit&) {
      if (++refused == count) throw;
    }
  }
  return found;
}

}  // namespace permuted
