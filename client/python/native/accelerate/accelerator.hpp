#pragma once

#include <limits>

#include "standing_by.hpp"
#include "timeline.hpp"
#include "trials.hpp"

namespace permuted::python {

// Stands in for PyTorch's kernels on one kind of device. It does what they do, on our kernels where
// that is exact and faster, and by calling them otherwise. Safe from any thread.
class Accelerator {
 public:
  // With this, it takes nothing and counts nothing.
  static constexpr Int kOff = std::numeric_limits<Int>::max();

  // Says which line of the program is calling.
  using Locator = std::string (*)();

  // The host needs no client.
  Accelerator(std::optional<Client> client, std::string file_of_verdicts)
      : client_(std::move(client)),
        trials_(client_ ? &*client_ : nullptr, std::move(file_of_verdicts)) {}

  // Smaller results are left to PyTorch. With 0, so is nothing that we can do exactly.
  void set_min_bytes(Int bytes) { min_bytes_ = bytes; }
  // From then on it times each large call, and leaves a few to PyTorch to time that too.
  void start_profile(Locator locator) { locator_ = locator; }

  // By Form::index(). Each is set before its form is first registered.
  std::array<torch::Kernel, kFormCount> theirs{};

  // Nothing for a call that goes straight to PyTorch.
  std::optional<Glance> glance(const Form& form, torch::Raws raws) {
    const Int min_bytes = min_bytes_.load(std::memory_order_relaxed);
    if (min_bytes == kOff || StandingBy::is_on()) return std::nullopt;
    const Glance glance = form.op->glance(form, raws, min_bytes);
    if (glance.outcome == Outcome::kTaken ||
        (glance.outcome == Outcome::kAlreadyFast && locator_ != nullptr))
      return glance;
    decisions_.count(form, glance.outcome, glance.bytes);
    return std::nullopt;
  }

  // Makes any other call, on our kernels or on PyTorch's.
  torch::Results call(const Form& form, torch::KeySet keys, torch::Raws raws, Glance glance);

  [[nodiscard]] const Decisions& decisions() const { return decisions_; }
  [[nodiscard]] Trials& trials() { return trials_; }
  [[nodiscard]] Timeline& timeline() { return timeline_; }

 private:
  std::shared_ptr<Decision> decision_for(const Call& call, Glance glance);
  std::shared_ptr<Decision> learn(const Call& call, Glance glance, const torch::Results& results);
  Outcome plan(const Call& call, Int min_bytes, Decision& decision);
  Outcome readiness_of(const Decision& decision, const Call& call);
  [[nodiscard]] Outcome judge_transfer(const Decision& decision, const Call& call) const;
  [[nodiscard]] bool is_due_for_timing(const Decision& decision) const;

  std::optional<Client> client_;
  std::atomic<Int> min_bytes_ = kOff;
  std::atomic<Locator> locator_ = nullptr;
  Decisions decisions_;
  Trials trials_;
  Timeline timeline_;
};

}  // namespace permuted::python
