#pragma once

#include <functional>
#include <limits>

#include "decisions.hpp"

namespace permuted::python {

// Stands in for PyTorch's kernels on one kind of device. It does what they do, on our kernels where
// that is exact and faster, and by calling them otherwise. Safe from any thread.
class Accelerator {
 public:
  // With this, it takes nothing and counts nothing.
  static constexpr std::int64_t kOff = std::numeric_limits<std::int64_t>::max();

  // The host needs no client.
  Accelerator(const torch::Kernels& kernels, std::optional<Client> client, bool is_for_self_test)
      : theirs_(kernels), client_(std::move(client)), is_for_self_test_(is_for_self_test) {}

  // Smaller results are left to PyTorch. With 0, so is nothing that we can do exactly.
  void set_min_bytes(std::int64_t bytes) { min_bytes_ = bytes; }
  [[nodiscard]] const torch::Kernels& theirs() const { return theirs_; }
  [[nodiscard]] const Decisions& decisions() const { return decisions_; }

  void copy(torch::Tensor& destination, const torch::Tensor& source, bool non_blocking);
  torch::Tensor cat(const torch::TensorList& inputs, std::int64_t axis);
  torch::Tensor flip(const torch::Tensor& input, torch::IntArray axes);
  torch::Tensor roll(const torch::Tensor& input, torch::IntArray shifts, torch::IntArray axes);

 private:
  struct Call;
  using Views = std::span<const torch::View>;

  Outcome try_copy(Call& call, torch::Tensor& destination, const torch::Tensor& source);
  std::optional<Outcome> judge_cast(const Call& call, const torch::Tensor& destination,
                                    const torch::Tensor& source);

  template <class Theirs, class Cut>
  torch::Tensor make(Operator op, std::span<const torch::Tensor> inputs,
                     std::initializer_list<IntSpan> arguments, Theirs theirs, Cut cut);
  std::shared_ptr<Decision> decide(const Call& call, const torch::View& result, Pieces pieces);
  std::shared_ptr<Decision> remember(const Call& call, const std::shared_ptr<Decision>& decision);

  torch::Kernels theirs_;
  std::optional<Client> client_;
  bool is_for_self_test_;
  std::atomic<std::int64_t> min_bytes_ = kOff;
  Decisions decisions_;
};

}  // namespace permuted::python
