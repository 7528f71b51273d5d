#include "bench/calibrate/sampling.hpp"

#include <bit>
#include <map>
#include <random>
#include <set>

#include "jit/planner/cost.hpp"
#include "jit/planner/planner.hpp"

namespace permuted {
namespace {

// A Choice that is predicted this much slower than the pick is not worth a compile.
constexpr double kHopelessRatio = 1.3;

struct Candidate {
  Choice choice;
  TileRows rows;
  double cost = 0;
};

double doublings_apart(Int a, Int b) { return std::abs(std::log2(real(a) / real(b))); }

// Roughly, the number of ways in which two tiles differ.
double distance(const Candidate& a, const Candidate& b) {
  const Choice& x = a.choice;
  const Choice& y = b.choice;
  const auto differences = std::ranges::count(
      std::array{x.strategy == y.strategy, x.boundary_bytes == y.boundary_bytes,
                 x.store_bytes == y.store_bytes, x.shares_window == y.shares_window},
      false);
  return real(differences) + doublings_apart(a.rows.source_row_bytes, b.rows.source_row_bytes) +
         doublings_apart(a.rows.destination_row_bytes, b.rows.destination_row_bytes);
}

class Sampler {
 public:
  Sampler(const Trial& trial, unsigned seed)
      : architecture_(trial.architecture),
        problem_class_(trial.planned_class()),
        model_(problem_class_, architecture_),
        pick_(choose_plan(problem_class_, architecture_)),
        random_(seed) {
    for (const Timing& timing : trial.timings) known_.insert(to_string(timing.choice));
    add(pick_.choice, 1);
  }

  // Tiles with rows of like lengths on both sides come first, since they are seldom far off.
  void add_many_kinds(std::size_t limit) {
    const auto rank = [&](const Candidate& each) {
      return 20 * std::log(each.cost) + noise(3) +
             doublings_apart(each.rows.source_row_bytes, each.rows.destination_row_bytes);
    };
    for (Choice choice : sorted_by(one_of_each_kind(), rank)) {
      choice.threads = any_of(choice.strategy->thread_counts(problem_class_, choice));
      choice.prefetches = !one_in(5);
      choice.holds_fetches = !one_in(3);
      if (one_in(4)) choice.order = any_of(kOrders);
      add(choice, limit);
    }
  }

  // The same tile, with one setting changed.
  void add_variants(const Choice& best, std::size_t limit) {
    std::vector<Choice> variants;
    const auto vary = [&](auto Choice::*setting, const auto& values) {
      for (const auto value : values) variants.emplace_back(best).*setting = value;
    };
    vary(&Choice::threads, best.strategy->thread_counts(problem_class_, best));
    vary(&Choice::order, kOrders);
    vary(&Choice::prefetches, std::array{!best.prefetches});
    vary(&Choice::holds_fetches, std::array{!best.holds_fetches});
    std::ranges::shuffle(variants, random_);
    for (const Choice& variant : variants) add(variant, limit);
  }

  // Like tiles, with the same settings.
  void add_neighbours(const Choice& best, std::size_t limit) {
    const Candidate centre = candidate_of(best);
    const auto rank = [&](const Candidate& each) { return distance(each, centre) + noise(1.5); };
    for (Choice choice : sorted_by(candidates(), rank)) {
      if (plans.size() >= limit) return;
      const Int like = best.threads * candidate_of(choice).rows.tile_bytes / centre.rows.tile_bytes;
      choice.threads = std::ranges::min(choice.strategy->thread_counts(problem_class_, choice), {},
                                        [&](Int threads) { return std::abs(threads - like); });
      choice.prefetches = best.prefetches;
      choice.holds_fetches = best.holds_fetches || choice.strategy != best.strategy;
      choice.order = best.order;
      add(choice, limit);
    }
  }

  std::vector<Plan> plans;

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }
  double noise(double most) { return std::uniform_real_distribution(0.0, most)(random_); }
  template <class List>
  typename List::value_type any_of(const List& list) {
    return list[random_() % list.size()];
  }

  // Settings that its strategy lacks are dropped.
  void add(Choice choice, std::size_t limit) {
    if (plans.size() >= limit) return;
    choice.prefetches &= choice.strategy->traits().can_prefetch;
    choice.holds_fetches &= choice.strategy->can_hold_fetches(problem_class_, choice);
    Plan plan = elaborate(problem_class_, architecture_, choice);
    if (plan.loops.size() == 1) plan.choice.order = Order::kByDestination;
    if (plan.blocks_per_sm > 0 && known_.insert(to_string(plan.choice)).second)
      plans.push_back(std::move(plan));
  }

  [[nodiscard]] Candidate candidate_of(const Choice& choice) const {
    return {choice, choice.strategy->sketch(problem_class_, choice).rows, model_.estimate(choice)};
  }

  [[nodiscard]] std::vector<Candidate> candidates() const {
    std::vector<Candidate> all;
    for (const Strategy* strategy : all_strategies()) {
      if (strategy->why_not(problem_class_, architecture_) ||
          problem_class_.size < strategy->traits().least_size)
        continue;
      strategy->list_choices(problem_class_,
                             [&](const Choice& choice) { all.push_back(candidate_of(choice)); });
    }
    std::erase_if(all, [&](const auto& each) { return each.cost > pick_.cost * kHopelessRatio; });
    return all;
  }

  // The likeliest one of each strategy, way to store, and size and shape of tile.
  [[nodiscard]] std::vector<Candidate> one_of_each_kind() const {
    std::vector<Candidate> all = candidates();
    std::ranges::stable_sort(all, {}, &Candidate::cost);
    std::set<std::tuple<std::string_view, Int, Int, int, int>> kinds;
    std::vector<Candidate> firsts;
    for (const Candidate& each : all) {
      const auto& [choice, rows, cost] = each;
      const auto added =
          kinds.emplace(choice.strategy->name(), choice.store_bytes, choice.boundary_bytes,
                        std::bit_width<std::uint64_t>(rows.tile_bytes - 1),
                        std::bit_width<std::uint64_t>(rows.source_row_bytes - 1));
      if (added.second) firsts.push_back(each);
    }
    return firsts;
  }

  static std::vector<Choice> sorted_by(const std::vector<Candidate>& list, const auto& rank) {
    std::multimap<double, const Choice*> ranked;
    for (const Candidate& each : list) ranked.emplace(rank(each), &each.choice);
    std::vector<Choice> choices;
    choices.reserve(ranked.size());
    for (const auto& entry : ranked) choices.push_back(*entry.second);
    return choices;
  }

  const Architecture& architecture_;
  const ProblemClass problem_class_;
  const CostModel model_;
  const Plan pick_;
  std::mt19937 random_;
  std::set<std::string> known_;
};

}  // namespace

std::vector<Plan> plans_to_time(const Trial& trial, std::size_t count, unsigned seed) {
  Sampler sampler(trial, seed);
  if (trial.timings.empty()) {
    sampler.add_many_kinds(count);
  } else {
    const Choice& best = std::ranges::min_element(trial.timings, {}, &Timing::nanoseconds)->choice;
    sampler.add_variants(best, count / 2);
    sampler.add_neighbours(best, count);
  }
  return std::move(sampler.plans);
}

}  // namespace permuted
