// The cost model. While a kernel streams, it is as slow as the tightest of four limits. At its
// start and its end it also waits, which is most of a small tensor's time. Each account is a
// weighted sum of terms, which weights.hpp lists.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/base/card.hpp"

namespace permuted {

enum class Account {
  // The four limits. Their amounts are work, for each 16 bytes that are really moved.
  kMemory,   // The bytes that DRAM must move,
  kDetours,  // and what their order adds in DRAM and L2. These two make one limit.
  kIssue,    // Instructions.
  kPasses,   // Passes through shared memory and L1, and requests to L2.
  kLatency,  // Latency that the bytes in flight do not hide.

  // The shares of two of those limits that nothing overlaps.
  kExposedIssue,
  kExposedPasses,

  kWait,  // In microseconds.
  kCount,
};

struct Term {
  std::string_view name;  // bench/fit.py finds the weight by it, so no two may be alike.
  Account account;
  double weight;
};

// Adds up the terms of one kernel, in units of the time for which a copy of its bytes streams.
class CostSum {
 public:
  struct Item {
    const Term* term;
    double amount;  // Scaled for the card and the size.
  };

  // With `items`, it also lists each term there.
  CostSum(const Card& card, double bytes, std::vector<Item>* items);

  void add(const Term& term, double amount) {
    amount *= scales_[index_of(term.account)];
    sums_[index_of(term.account)] += term.weight * amount;
    if (items_ != nullptr) items_->push_back({&term, amount});
  }

  // What any kernel waits, a copy included.
  [[nodiscard]] double launch() const;

  // The predicted time, as a multiple of a plain copy's.
  [[nodiscard]] double total() const;

 private:
  using PerAccount = std::array<double, static_cast<std::size_t>(Account::kCount)>;
  static constexpr std::size_t index_of(Account account) {
    return static_cast<std::size_t>(account);
  }

  std::vector<Item>* items_;
  PerAccount scales_{};
  PerAccount sums_{};
};

}  // namespace permuted
