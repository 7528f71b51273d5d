#pragma once

#include <future>

#include "sample_call.hpp"

namespace permuted::python {

// Whether we give PyTorch's bits for one overload and combination of types, on one device. That
// depends on its release and its toolkit, so both run on samples before any such call is taken.
//
// Our side runs on the host where that gives a GPU's bits, so that it needs no compile. But plain
// moves run on the GPU, in a built-in kernel, which also tries our use of PyTorch's streams and
// memory. Safe from any thread.
class Trial : public std::enable_shared_from_this<Trial> {
 public:
  enum class Verdict : std::uint8_t { kOpen, kSame, kOther };

  explicit Trial(Verdict known) : verdict_(known) {}
  // The host needs no client.
  Trial(const torch::Kernel& theirs, const Samples& samples, const Client* client);

  [[nodiscard]] Verdict verdict() const { return verdict_; }
  // If not, the verdict also depends on our compiler, and holds only for kernels from one source.
  [[nodiscard]] bool is_exact() const { return is_exact_; }
  [[nodiscard]] bool is_from_pack() const { return is_from_pack_; }
  // Those that need a compiled kernel.
  [[nodiscard]] const std::vector<Request>& requests() const { return requests_; }

  // Starts all that needs no GPU, on another thread if it is for one.
  void prepare();
  // Asks for our kernels. With `waits`, it waits for the preparation, but never for them.
  [[nodiscard]] bool is_ready(bool waits);
  // Once it is ready. It waits for the GPU, and may load kernels of PyTorch's. Returns whether this
  // call gave the verdict.
  bool run();

 private:
  struct Round {
    Sample sample;
    Pieces pieces;
    bool runs_on_gpu = false;
    std::vector<for_python::OptionalKernel> kernels{};  // One for each piece, or none.
    std::vector<Bytes> memory{};                        // Of each array.
    std::vector<Bytes> our_results{};
  };

  void add_round(const Sample& sample);
  [[nodiscard]] std::vector<Bytes> run_ours(const Round& round) const;

  torch::Kernel theirs_{};
  const Client* client_ = nullptr;
  std::atomic<Verdict> verdict_ = Verdict::kOpen;
  bool is_exact_ = true;
  std::atomic<bool> is_from_pack_ = false;
  std::vector<Request> requests_;
  std::shared_future<void> prepared_;
  int preparing_process_ = 0;
  std::atomic<bool> has_started_ = false;
  std::vector<Round> rounds_;
};

}  // namespace permuted::python
