#include "core/lower/overlap.hpp"

#include <numeric>
#include <vector>

namespace permuted {
namespace {

// Limits the search to under a millisecond, so that a hostile request cannot hold the daemon up.
constexpr Int kSearchSteps = 50'000;

// step * x, for x from 0 to most.
struct Term {
  Int step;
  Int most;
};

// Decides whether some choice of each term's x makes their sum equal a target.
class SumSearch {
 public:
  SumSearch(std::vector<Term> terms, Int& steps_left) : steps_left_(steps_left) {
    std::erase_if(terms, [](const Term& term) { return term.step == 0 || term.most == 0; });
    std::ranges::sort(terms, {}, &Term::step);
    for (const Term& term : terms) add(term);
  }

  Overlap reaches(Int target) { return search(levels_.size(), target); }

 private:
  struct Level {
    Term term;
    Int reach;    // The largest sum of this term and all smaller ones.
    Int divisor;  // What divides every such sum.
  };

  void add(Term term) {
    if (levels_.empty()) {
      levels_.push_back({term, term.step * term.most, term.step});
      return;
    }
    Level& last = levels_.back();
    const Int reach = last.reach + term.step * term.most;
    if (term.step % last.term.step == 0 && term.step / last.term.step <= last.term.most + 1) {
      // The smaller term fills the gaps of this one, so the two are one longer term.
      last.term.most += term.step / last.term.step * term.most;
      last.reach = reach;
    } else {
      levels_.push_back({term, reach, std::gcd(last.divisor, term.step)});
    }
  }

  Overlap search(std::size_t count, Int target) {  // NOLINT(misc-no-recursion): one level an axis
    if (count == 0) return target == 0 ? Overlap::kYes : Overlap::kNo;
    if (--steps_left_ < 0) return Overlap::kUndecided;
    const Level& level = levels_[count - 1];
    if (target < 0 || target > level.reach || target % level.divisor != 0) return Overlap::kNo;
    const auto [step, most] = level.term;
    const Int rest = level.reach - step * most;
    const Int last = std::min(most, target / step);
    for (Int x = ceil_div(std::max<Int>(target - rest, 0), step); x <= last; ++x) {
      const Overlap found = search(count - 1, target - x * step);
      if (found != Overlap::kNo) return found;
    }
    return Overlap::kNo;
  }

  std::vector<Level> levels_;  // Smallest step first.
  Int& steps_left_;
};

std::vector<Term> terms_of(const PerAxis<Int>& shape, const View& view, Int unit) {
  std::vector<Term> terms;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    terms.push_back({std::abs(view.strides[i]) * unit, shape[i] - 1});
  }
  return terms;
}

std::vector<Term> bytes_of_view(const PerAxis<Int>& shape, const View& view) {
  std::vector<Term> terms = terms_of(shape, view, view.dtype.bytes);
  terms.push_back({1, view.dtype.bytes - 1});
  return terms;
}

// Every byte of one operand, in all of its pages.
std::vector<Term> terms_of(const Problem& problem, OperandId side) {
  std::vector<Term> terms = bytes_of_view(problem.shape, problem.operands[side]);
  for (const auto& [extent, stride] : problem.page_steps(side))
    terms.push_back({std::abs(stride), extent - 1});
  return terms;
}

// Whether its strides alone say which bytes it has.
bool is_plain(const Problem& problem, OperandId id) {
  return id < kStridedOperands && problem.operands[id].remap.empty() && problem.stages.masks == 0 &&
         !problem.stages.has_nibbles && problem.operands[id].strides.size() == problem.shape.size();
}

bool lie_apart(const View& ours, const View& theirs, Int distance) {
  return distance >= theirs.span.end - ours.span.begin ||
         distance <= theirs.span.begin - ours.span.end;
}

// A shared byte lies x bytes above their lowest byte, and y bytes below our highest one. So the
// search looks for an x + y that equals the distance between those two bytes.
Overlap share_a_byte(const View& ours, const std::vector<Term>& our_terms, const View& theirs,
                     std::vector<Term> terms, Int distance) {
  terms.insert(terms.end(), our_terms.begin(), our_terms.end());
  Int steps_left = kSearchSteps;
  return SumSearch(std::move(terms), steps_left)
      .reaches(distance + ours.span.end - 1 - theirs.span.begin);
}

}  // namespace

// Two indices collide if their difference d has sum(step * d) = 0. Each axis in turn is tried as
// the axis of largest step whose d is above 0. Axes of smaller step have d from -most to most,
// which is shifted here to start at 0.
Overlap overlap_within(const PerAxis<Int>& shape, const View& view) {
  std::vector<Term> axes = terms_of(shape, view, 1);
  std::erase_if(axes, [](const Term& axis) { return axis.most == 0; });
  std::ranges::sort(axes, {}, &Term::step);
  std::vector<Term> smaller;
  Int reach = 0;
  Int steps_left = kSearchSteps;
  for (const auto& [step, most] : axes) {
    if (step == 0) return Overlap::kYes;
    if (step <= reach) {
      std::vector<Term> terms = smaller;
      terms.push_back({step, most - 1});
      const Overlap found = SumSearch(std::move(terms), steps_left).reaches(reach - step);
      if (found != Overlap::kNo) return found;
    }
    smaller.push_back({step, 2 * most});
    reach += step * most;
  }
  return Overlap::kNo;
}

Overlap overlap_between(const Problem& problem, OperandId written, OperandId other, Int distance) {
  const View& ours = problem.operands[written];
  const View& theirs = problem.operands[other];
  if (lie_apart(ours, theirs, distance)) return Overlap::kNo;
  if (other >= kStridedOperands) return Overlap::kYes;
  if (!is_plain(problem, written) || !is_plain(problem, other)) return Overlap::kUndecided;
  return share_a_byte(ours, terms_of(problem, written), theirs, terms_of(problem, other), distance);
}

Overlap overlap_between(const PerAxis<Int>& shape, const View& written,
                        const PerAxis<Int>& other_shape, const View& other, Int distance) {
  if (lie_apart(written, other, distance)) return Overlap::kNo;
  return share_a_byte(written, bytes_of_view(shape, written), other,
                      bytes_of_view(other_shape, other), distance);
}

std::vector<Int> periods_of(const Problem& problem, OperandId id) {
  if (!is_plain(problem, id)) return {};
  std::vector<Term> terms = terms_of(problem, id);
  std::ranges::sort(terms, std::greater(), &Term::step);
  std::vector<Int> periods;
  for (const auto& [step, most] : terms) {
    if (step > 1 && most > 0)
      periods.push_back(std::gcd(periods.empty() ? 0 : periods.back(), step));
  }
  return periods;
}

Int width_modulo(const Problem& problem, OperandId id, Int period) {
  if (!is_plain(problem, id)) return std::min(problem.operands[id].span.bytes(), period);
  Int width = 1;
  for (const auto& [step, most] : terms_of(problem, id))
    width += step % period == 0 ? 0 : step * most;
  return std::min(width, period);
}

}  // namespace permuted
