// What an accelerator has decided for each signature, and how its calls have ended.
#pragma once

#include <atomic>
#include <mutex>

#include "client/python/native/accelerate/operators/table.hpp"
#include "core/base/call_table.hpp"
#include "result_layouts.hpp"
#include "trial.hpp"

namespace permuted::python {

// The one lock of all tables in this folder. A forked child finds it free.
std::mutex& tables_lock();

// What is done for all calls with one signature.
struct Decision {
  const Form* form;
  Outcome outcome;  // If it is kTaken, a call may still find that the kernels are not there yet.
  Views arrays;     // Their pointers are those of some earlier call.
  Views results{};
  Pieces pieces{};
  std::vector<for_python::OptionalKernel> kernels{};  // On a GPU, each takes a piece's request.
  std::shared_ptr<Trial> trial{};
  std::string place{};  // In a profile: the line of the program that first made such a call.

  std::uint64_t serial = 0;  // Unique among its Decisions.
  std::atomic<Int> calls_taken = 0;
  std::atomic<Int> calls_left = 0;

  [[nodiscard]] const Request& request_of(std::size_t piece) const {
    return kernels.empty() ? pieces[piece].request : kernels[piece].request();
  }
};

// Safe from any thread.
class Decisions {
 public:
  struct Tally {
    std::atomic<Int> calls = 0;
    std::atomic<Int> bytes = 0;
  };

  void count(const Form& form, Outcome outcome, Int bytes) {
    Tally& tally = tallies_[form.row][static_cast<std::size_t>(outcome)];
    tally.calls.fetch_add(1, std::memory_order_relaxed);
    tally.bytes.fetch_add(bytes, std::memory_order_relaxed);
  }
  [[nodiscard]] const auto& tallies() const { return tallies_; }

  // Null if there is none.
  [[nodiscard]] std::shared_ptr<Decision> find(const std::string& signature) const;
  // Returns the table's own, which another thread may have added meanwhile.
  std::shared_ptr<Decision> add(std::string signature, const std::shared_ptr<Decision>& decision);
  [[nodiscard]] std::vector<std::shared_ptr<Decision>> all() const;
  // How many it has had to forget.
  [[nodiscard]] std::size_t forgotten() const;

  [[nodiscard]] std::shared_ptr<ResultLayouts> layouts_for(const std::string& pattern) const;
  void add_layouts(std::string pattern, ResultLayouts layouts);

 private:
  std::array<std::array<Tally, kOutcomeNames.size()>, kOperatorNames.size()> tallies_;
  // The rest is guarded by tables_lock().
  CallTable<std::string, Decision> table_;
  CallTable<std::string, ResultLayouts> layouts_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace permuted::python
