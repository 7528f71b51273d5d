// What an accelerator has decided for each signature, and how its calls have ended.
#pragma once

#include <atomic>
#include <mutex>

#include "client/api/for_python.hpp"
#include "core/base/call_table.hpp"
#include "pieces.hpp"

namespace permuted::python {

enum class Operator : std::uint8_t { kCopy, kCat, kFlip, kRoll };
inline constexpr std::array kOperatorNames{"copy_", "cat", "flip", "roll"};

// Taken, or why a call was left to PyTorch.
enum class Outcome : std::uint8_t {
  kTaken,
  kSmall,
  kAlreadyFast,
  kFirstCall,
  kCompiling,
  kBetweenDevices,
  kManyPieces,
  kType,
  kCast,
  kFlags,
  kOverlap,
  kIrregular
};
inline constexpr std::array kOutcomeNames{
    "taken",       "small", "already fast", "first call", "compiling", "between devices",
    "many pieces", "type",  "cast",         "flags",      "overlap",   "irregular"};

// What is done for all calls with one signature.
struct Decision {
  Operator op;
  Outcome outcome;  // If it is kTaken, a call may still find that the kernels are not there yet.
  int device;
  std::int64_t bytes;  // Of the result.
  std::vector<std::int64_t> result_shape{};
  std::vector<std::int64_t> result_strides{};
  Pieces pieces{};
  std::vector<for_python::OptionalKernel> kernels{};  // One for each piece, except on the host.

  std::uint64_t serial = 0;  // Unique among its Decisions.
  std::atomic<std::int64_t> calls_taken = 0;
  std::atomic<std::int64_t> calls_too_early = 0;  // They came before the kernels.
};

// Safe from any thread, and across a fork.
class Decisions {
 public:
  struct Tally {
    std::atomic<std::int64_t> calls = 0;
    std::atomic<std::int64_t> bytes = 0;
  };

  void count(Operator op, Outcome outcome, std::int64_t bytes) {
    Tally& tally = tallies_[static_cast<std::size_t>(op)][static_cast<std::size_t>(outcome)];
    tally.calls.fetch_add(1, std::memory_order_relaxed);
    tally.bytes.fetch_add(bytes, std::memory_order_relaxed);
  }
  [[nodiscard]] const auto& tallies() const { return tallies_; }

  // Null if there is none.
  [[nodiscard]] std::shared_ptr<Decision> find(const std::string& signature) const;
  // Returns the table's own, which another thread may have added meanwhile.
  std::shared_ptr<Decision> add(const std::string& signature,
                                const std::shared_ptr<Decision>& decision);
  [[nodiscard]] std::vector<std::shared_ptr<Decision>> all() const;
  // How often it has had to forget some.
  [[nodiscard]] std::size_t sweeps() const;

 private:
  std::array<std::array<Tally, kOutcomeNames.size()>, kOperatorNames.size()> tallies_;
  // Guarded by the one lock of all these tables.
  CallTable<std::string, Decision> table_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace permuted::python
