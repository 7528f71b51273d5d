// The cost model. A kernel is as slow as the tightest of four limits, and each limit is a weighted
// sum of terms. A term's amount is work, counted for each 16 bytes that are really moved.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/classify/problem_class.hpp"

namespace permuted {

enum class Limit {
  kMemory,   // DRAM and L2.
  kIssue,    // Instructions.
  kPasses,   // Passes through shared memory and L1.
  kLatency,  // Latency that the bytes in flight do not hide.
  kCount,
};

struct Weight {
  double medium;  // Small Classes use this weight too.
  double large;
};

constexpr Weight at_any_size(double weight) { return {weight, weight}; }

struct Term {
  std::string_view name;  // bench/fit.py finds the weight by it, so no two may be alike.
  Limit limit;
  Weight weight;
};

// The terms that Appraisal works out for any strategy.
struct CommonTerms {
  Term memory_base;      // Always 1.
  Term source_runs;      // Runs for each byte. A run is a part of a tile that is contiguous.
  Term source_spill_64;  // The share of the touched 64-byte units that lies outside the run.
  Term source_spill_128;
  Term source_spill_256;
  Term source_spill_lost;    // Spill that L2 evicts before the neighbouring tile reads it.
  Term source_unprefetched;  // 1 if sectors are asked for one by one.
  Term prefetch_spill;       // With prefetching, in place of source_spill_256.
  Term prefetch_spill_lost;
  Term source_pages_reopened;  // Short runs whose neighbours are read much later.
  Term destination_runs;
  Term destination_spill_128;
  Term destination_spill_256;
  Term destination_pages_reopened;
  Term destination_row_lines;  // Extra requests to L2, from rows that end in mid-line.
  Term split_sectors;          // Sectors that two blocks each write a part of.
  Term split_sectors_lost;
  Term crowding;  // Bytes in flight beyond those that hide the latency.
  Term chunks_per_thread;
  Term idle_share;  // The part of a tile that lies outside the tensor.
  Term tile_size;
  Term issue_threads;  // What it takes to start a thread.
  Term issue_loops;    // To decode the block's index.
  Term passes_destination_lines;
  Term latency_base;    // Rises as fewer bytes are in flight.
  Term latency_phases;  // The same, for each phase in which a block moves no bytes.
  Term latency_work;    // The same, for each thread's arithmetic.
  Term latency_few_blocks;
};

// Adds up the terms of one kernel.
class Bill {
 public:
  struct Item {
    const Term* term;
    double amount;
  };

  // With `items`, it also lists each term there.
  explicit Bill(SizeClass size, std::vector<Item>* items = nullptr)
      : weight_(size == SizeClass::kLarge ? &Weight::large : &Weight::medium), items_(items) {}

  void add(const Term& term, double amount) {
    times_[static_cast<std::size_t>(term.limit)] += term.weight.*weight_ * amount;
    if (items_ != nullptr) items_->push_back({&term, amount});
  }

  // The predicted time, as a multiple of a plain copy's.
  [[nodiscard]] double total() const;

 private:
  double Weight::*weight_;
  std::vector<Item>* items_;
  std::array<double, static_cast<std::size_t>(Limit::kCount)> times_{};
};

}  // namespace permuted
