#include "core/work/extent_ranges.hpp"

#include <boost/container_hash/hash.hpp>
#include <unordered_set>

#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/classify/problem_class.hpp"
#include "core/lower/evaluation.hpp"
#include "core/lower/resize.hpp"
#include "core/work/work.hpp"

namespace permuted {
namespace {

// Each shape takes about a microsecond to classify.
constexpr Int kMaxShapes = Int{1} << 24;
constexpr Int kShapesPerPoll = 1024;
// No Class tells larger sizes or higher alignments apart.
constexpr Int kLargestBytes = 64 * kMiB;
constexpr Int kMostAlignedCount = 32;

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

// `Example` is a Permutation or an Evaluation.
template <class Example>
class Collector {
 public:
  Collector(const Example& example, bool forces_strategy)
      : example_(example), forces_strategy_(forces_strategy), growths_(growths_of(example)) {}

  // Throws only if no kind of growth makes the member valid.
  void add_shape(Example& member) {
    bool is_valid = false;
    for (const Growth growth : std::span(growths_).subspan(1))
      is_valid |= try_to_add(member, growth);
    if (is_valid) {
      try_to_add(member, growths_.front());
    } else {
      add(member, growths_.front());
    }
  }

  std::vector<Request> found() && { return std::move(found_); }

 private:
  void add(Example& member, Growth growth) {
    if (member.shape == example_.shape) {
      member = example_;
    } else {
      follow_shape(example_, growth, member);
    }
    add_class_of(lower(member), member);
    if constexpr (std::is_same_v<Example, Permutation>) {
      if (member.pages && !member.pages->source_index_dtype.empty()) add_counts_of_pages(member);
    }
  }

  void add_class_of(const Problem& problem, const Example& member) {
    if (problem.elements() == 0) return;
    const Canonical canonical = canonicalize(problem);
    if (seen_
            .insert(
                coarse_class(canonical, classify(canonical, forces_strategy_), forces_strategy_))
            .second)
      found_.emplace_back(member);
  }

  // Indices may choose any number of pages. The Class changes only with the size that they make,
  // and with the powers of two that divide their count.
  void add_counts_of_pages(Permutation member) {
    for (Int power = 1, bytes = 0;
         power <= kMostAlignedCount || (bytes > 0 && bytes < kLargestBytes); power *= 2) {
      try {
        for (const Int count : {power + 1, power}) {
          member.pages->count = count;
          const Problem problem = lower(member);
          add_class_of(problem, member);
          bytes = problem.bytes();
        }
      } catch (const Error&) {
        // The destination's strides, or the limits, leave no room for so many.
        return;
      }
    }
  }

  bool try_to_add(Example& member, Growth growth) {
    try {
      add(member, growth);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  const Example& example_;
  bool forces_strategy_;
  std::vector<Growth> growths_;
  std::unordered_set<ProblemClass, boost::hash<ProblemClass>> seen_;
  std::vector<Request> found_;
};

template <class Example>
std::vector<Request> collect(const Example& example, std::span<const ExtentRange> ranges,
                             bool forces_strategy, const std::function<void()>& poll) {
  const Int rank = std::ssize(example.shape);
  const Int count = count_shapes(ranges, rank);
  Collector collector(example, forces_strategy);
  Example member = example;
  Int refused = 0;
  for (Int index = 0; index < count; ++index) {
    if (poll && index % kShapesPerPoll == kShapesPerPoll - 1) poll();
    Int rest = index;
    for (const auto& [axis, first, last] : ranges) {
      member.shape[(axis + rank) % rank] = first + rest % (last - first + 1);
      rest /= last - first + 1;
    }
    try {
      collector.add_shape(member);
    } catch (const SizesDoNotFit&) {
      if (++refused == count) throw;
    }
  }
  return std::move(collector).found();
}

}  // namespace

std::vector<Request> one_of_each_class(const Request& example, std::span<const ExtentRange> ranges,
                                       bool forces_strategy, const std::function<void()>& poll) {
  if (const auto* permutation = std::get_if<Permutation>(&example))
    return collect(*permutation, ranges, forces_strategy, poll);
  if (const auto* given = std::get_if<Evaluation>(&example)) {
    Evaluation evaluation = *given;
    evaluation.shape = shape_of_result(evaluation);
    return collect(evaluation, ranges, forces_strategy, poll);
  }
  return Work(example).is_empty() ? std::vector<Request>() : std::vector{example};
}

}  // namespace permuted
