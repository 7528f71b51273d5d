#include "jit/planner/terms.hpp"

#include <cmath>

namespace permuted {
namespace {

// A copy of a few bytes takes this long in a graph.
constexpr double kLaunchMicroseconds = 1.4;
// A copy reaches this share of the memory's peak.
constexpr double kCopyEfficiency = 0.9;

// The weights are for a card on which a copy moves this much through each SM, as an H100 does.
constexpr double kBytesPerCycle = 5.8;
constexpr double kBytesPerMicrosecond = 11.4e3;

}  // namespace

// A card with more bandwidth for each SM leaves an SM fewer cycles for each byte, and needs more
// bytes in flight.
CostSum::CostSum(const Card& card, double bytes, std::vector<Item>* items) : items_(items) {
  const double copied_per_microsecond =
      kCopyEfficiency * static_cast<double>(card.memory_megabytes_per_second) / 2;
  const double per_sm = copied_per_microsecond / static_cast<double>(card.sm_count);
  const double per_cycle = per_sm * 1e3 / static_cast<double>(card.clock_khz);
  scales_.fill(1);
  scales_[index_of(Account::kIssue)] = scales_[index_of(Account::kPasses)] =
      per_cycle / kBytesPerCycle;
  scales_[index_of(Account::kLatency)] = scales_[index_of(Account::kDetours)] =
      per_sm / kBytesPerMicrosecond;
  scales_[index_of(Account::kWait)] = copied_per_microsecond / bytes;
}

double CostSum::launch() const { return kLaunchMicroseconds * scales_[index_of(Account::kWait)]; }

// The limits overlap, but not perfectly, so they combine by the 4-norm, which is near their
// maximum.
double CostSum::total() const {
  const auto sum_of = [this](Account account) { return sums_[index_of(account)]; };
  double norm = 0;
  for (const double limit :
       {sum_of(Account::kMemory) + sum_of(Account::kDetours), sum_of(Account::kIssue),
        sum_of(Account::kPasses), sum_of(Account::kLatency)})
    norm += limit * limit * limit * limit;
  const double exposed = sum_of(Account::kIssue) * sum_of(Account::kExposedIssue) +
                         sum_of(Account::kPasses) * sum_of(Account::kExposedPasses);
  return (std::sqrt(std::sqrt(norm)) + exposed + sum_of(Account::kWait) + launch()) /
         (1 + launch());
}

}  // namespace permuted
