/// libpermuted: changes the memory layout of GPU tensors at the speed of a plain copy.
#pragma once

#include <functional>
#include <memory>
#include <permuted/error.hpp>
#include <permuted/evaluation.hpp>
#include <permuted/host.hpp>
#include <permuted/permutation.hpp>
#include <permuted/program.hpp>
#include <permuted/quantization.hpp>
#include <permuted/tma.hpp>

namespace permuted {

/// A Permutation or an Evaluation that is ready to launch on one device. Cheap to copy, and safe
/// from any thread. It may outlive its Client and the daemon. Its launches never load a faster
/// kernel, since a load waits for the GPU; Client::settle does that.
class PERMUTED_EXPORT Kernel {
 public:
  /// Queues the permute on `stream`. It does not synchronise or allocate device memory, and may be
  /// captured in a CUDA graph. A destination may share no byte with another tensor, unless it is
  /// in place.
  ///
  /// Any tensor may be in host memory. If that is not pinned, the call waits for the stream's
  /// earlier work and for its own, and cannot be captured.
  ///
  /// Pointers that are less aligned than the Permutation said still give the right result: they get
  /// a kernel of their own, which the first such launch must fetch from the daemon.
  void launch(const Pointers& pointers, Stream stream = nullptr) const;
  void launch(void* destination, const void* source, Stream stream = nullptr) const {
    launch(Pointers{destination, source}, stream);
  }
  /// The same for an Evaluation, with the numbers that it had.
  void evaluate(void* destination, const std::vector<const void*>& arrays,
                Stream stream = nullptr) const;

 private:
  friend class Client;
  class State;
  explicit Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

struct ClientOptions {
  /// "unix:PATH", "https://HOST:PORT" or "http://HOST:PORT", or "local" to compile in this process.
  /// Empty means $PERMUTED_SERVER, or else a private daemon, which is started when it is first
  /// needed and exits when idle. If that cannot be started, it warns once and compiles here.
  std::string server{};
  /// For TCP. Empty means $PERMUTED_TOKEN.
  std::string token{};
  /// Forces "tiled", "direct", "generic", "tma", "turn" or "nibbles". A request that this strategy
  /// cannot serve then throws an Error that names the broken rule.
  std::string strategy{};
  /// The ordinal of the one device that kernels are for. By default it is the calling thread's
  /// current device. A thread with none uses the device of a launch's memory, or else device 0.
  std::optional<int> device{};
  /// The NVRTC library for a private daemon or this process, or folders to search first, with
  /// colons between them. Empty means $PERMUTED_NVRTC, or else a search.
  std::string nvrtc{};
  /// Called on the waiting thread, about ten times a second and after each signal, while the daemon
  /// is awaited or `prepare` goes through its ranges. It may throw, which ends the call.
  std::function<void()> while_waiting{};
};

struct Explanation {
  std::string strategy;
  /// The predicted speed, as a fraction of a plain copy's. Zero for an empty tensor.
  double predicted_share = 0;
  /// The plan, and why each other strategy lost. It is for people, and may change.
  std::string text;
};

/// Gets kernels from the daemon and keeps them. They come in three tiers, which write the same
/// bytes: built into the library, compiled for a whole class of sizes, and compiled for one exact
/// shape. Safe from any thread. Copies of a Client share its kernels.
///
/// Getting a kernel makes no CUDA context. If the calling thread has none on the kernel's device, a
/// launch uses that of its stream, or else that of its memory, or else the primary one.
class PERMUTED_EXPORT Client {
 public:
  /// Throws if $PERMUTED_PACK names a file that is not a whole pack.
  explicit Client(const ClientOptions& options = {});

  /// Waits for the class kernel, and perhaps its compile, unless that is kept already.
  [[nodiscard]] Kernel kernel(const Permutation& permutation) const;
  [[nodiscard]] Kernel kernel(const Evaluation& evaluation) const;

  /// Launches the best kernel that is at hand, and fetches a better one in the background. It waits
  /// for the daemon only if no built-in kernel serves the problem, a strategy is forced, or the
  /// stream is being captured. If the daemon fails, it warns once on standard error and goes on.
  void launch(const Permutation& permutation, const Pointers& pointers,
              Stream stream = nullptr) const;
  void launch(const Permutation& permutation, void* destination, const void* source,
              Stream stream = nullptr) const {
    launch(permutation, Pointers{destination, source}, stream);
  }

  /// As `launch`. The first call with an expression and a pattern of strides waits for its kernel.
  void evaluate(const Evaluation& evaluation, void* destination,
                const std::vector<const void*>& arrays, Stream stream = nullptr) const;

  /// Fetches and loads, in parallel, every kernel that the Permutation needs as its axes run
  /// through `ranges`. Later calls for those shapes never wait. The count of pages, the padding,
  /// the factors and strides without gaps follow those axes, and source indices may have any count.
  /// The ranges may make up to 2^24 shapes.
  void prepare(const Permutation& permutation, const std::vector<ExtentRange>& ranges = {}) const;
  /// Here the ranges are for the axes of the result. Each array that is not broadcast follows.
  void prepare(const Evaluation& evaluation, const std::vector<ExtentRange>& ranges = {}) const;

  /// Waits until every shape that was launched or asked for so far has its exact kernel, as far as
  /// the budget allows ($PERMUTED_EXACT_KERNELS, or 1024 a process). Throws if a fetch fails,
  /// but only warns if there is a pack and no compiler.
  void settle() const;

  /// These queue their work as `launch` does. The first call with a recipe, its options and a kind
  /// of strides waits for its kernel, which then serves any number of rows. No written part may
  /// share a byte with another part.
  void quantize(const Quantization& quantization, const QuantizedPointers& destination,
                const void* source, Stream stream = nullptr) const;
  /// It reads `data` and `scales`, or the transposed ones if Quantization::rows is false.
  void dequantize(const Quantization& quantization, void* destination,
                  const QuantizedPointers& source, Stream stream = nullptr) const;

  /// With no `arch`, it explains the plan for ClientOptions::device, or for the daemon's first GPU
  /// if that is not set.
  [[nodiscard]] Explanation explain(const Permutation& permutation,
                                    const std::string& arch = "") const;
  [[nodiscard]] Explanation explain(const Evaluation& evaluation,
                                    const std::string& arch = "") const;

  /// Gets your own source compiled, or from the daemon's cache. Each call asks the daemon, which
  /// must be yours and on a Unix socket. A compile error is an Error that holds NVRTC's log.
  [[nodiscard]] Program compile(const ProgramSource& source) const;

 private:
  friend struct ClientAccess;
  std::shared_ptr<class KernelStore> store_;
};

/// Checks a Permutation, and returns the shape of its result.
PERMUTED_EXPORT std::vector<std::int64_t> result_shape(const Permutation& permutation);

/// These check an Evaluation, and say what to allocate for it.
PERMUTED_EXPORT std::vector<std::int64_t> result_shape(const Evaluation& evaluation);
PERMUTED_EXPORT std::string result_dtype(const Evaluation& evaluation);

/// Whether a destination shares a byte with another tensor, or that cannot be ruled out. Such a
/// launch is refused.
PERMUTED_EXPORT bool may_overlap(const Permutation& permutation, const Pointers& pointers);

/// Permutes host memory, on up to host_threads() threads. Needs neither CUDA nor the daemon.
PERMUTED_EXPORT void permute_on_host(const Permutation& permutation, const Pointers& pointers);
inline void permute_on_host(const Permutation& permutation, void* destination, const void* source) {
  permute_on_host(permutation, Pointers{destination, source});
}
PERMUTED_EXPORT void evaluate_on_host(const Evaluation& evaluation, void* destination,
                                      const std::vector<const void*>& arrays);

/// A CUtensorMap. Pass it by value to a kernel that takes a `const __grid_constant__` one.
struct alignas(128) TensorMap {
  unsigned char opaque[128];
};

/// For the device that the memory is on. Throws an Error that lists every broken rule. For a
/// TensorDescriptor, the map moves one box of the block: see plan_tensor_map.
PERMUTED_EXPORT TensorMap encode_tensor_map(const TensorDescriptor& descriptor);
PERMUTED_EXPORT TensorMap encode_tensor_map(const TensorMapArguments& arguments);

}  // namespace permuted
