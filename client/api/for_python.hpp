// What the Python extension needs of the library beyond its public API. This header is not
// installed, and any release may change it: the extension ships with its own library.
#pragma once

#include <array>
#include <permuted/permuted.hpp>
#include <utility>

#include "core/request/request.hpp"

namespace permuted {

struct PERMUTED_EXPORT ClientAccess {
  static const std::shared_ptr<KernelStore>& store_of(const Client& client) {
    return client.store_;
  }
};

class OptionalLaunch;
class QueuedWork;

}  // namespace permuted

namespace permuted::for_python {

// Unlike result_shape, it does not judge a destination that is yet to be described.
PERMUTED_EXPORT std::vector<std::int64_t> shape_of_result(const Permutation& permutation);

// An expression's tape, for a framework that replays it in its own operators.
struct Step {
  std::string operation;  // "Read", "Number", "Cast", "Select", or the kName of an operation.
  std::string dtype;
  std::vector<int> operands;  // Earlier steps.
  std::string input{};        // For a read, and for a number that is no literal.
  int part = 0;
  bool saturates = false;
  std::variant<bool, std::int64_t, double> literal{};
};
struct Replay {
  std::vector<Step> steps;
  std::vector<int> results;  // Two for a complex number.
  std::string dtype;
};
// It looks at no shape.
PERMUTED_EXPORT Replay replay_of(const Evaluation& evaluation);

// A pattern's two sides. Each axis has its words, and whether they are in parentheses.
using PatternSide = std::vector<std::pair<std::vector<std::string>, bool>>;
PERMUTED_EXPORT std::array<PatternSide, 2> parse_pattern(const std::string& pattern);

PERMUTED_EXPORT void run_on_host(const Request& request, const Addresses& addresses, int threads);

// Throws for a bad request. Returns whether the CPU and every GPU give it the same bits.
PERMUTED_EXPORT bool is_exact(const Request& request);

PERMUTED_EXPORT bool may_overlap(const Request& request, const Addresses& addresses);

// Adds a call to the cases that `permuted profile --save-cases` saves, and otherwise does nothing.
// Addresses lower the alignments that the request states.
PERMUTED_EXPORT void note_call(const Request& given, const Addresses* on_gpu = nullptr);

// What that would write. Entries in a row are a journal too.
PERMUTED_EXPORT std::string journal_entry(const Request& given, const Addresses* on_gpu = nullptr);

// As Client::launch, or with no client on the host. It notes the call.
PERMUTED_EXPORT void run(const Request& request, const Client* client, const Addresses& addresses,
                         Stream stream);

// The two halves of that, for a caller that may load kernels at one time and not at another.
PERMUTED_EXPORT void load_ahead(const Request& request, const Client& client,
                                const Addresses& addresses, Stream stream);
PERMUTED_EXPORT void run_loaded(const Request& request, const Client& client,
                                const Addresses& addresses, Stream stream);

// The same for a request that will come again, at addresses that are as aligned as the example.
// What is pageable there is refused if it is not so later, since nobody would keep it alive.
class PERMUTED_EXPORT BoundRequest {
 public:
  BoundRequest(const Request& request, const Client* client, const Addresses& example);
  void run(const Addresses& addresses, Stream stream) const { run_(addresses, stream); }

  // From now on, each run first zeroes the pages that it skips. For a dense result on this GPU.
  void clear_skipped_pages(const Request& request, int device);

 private:
  std::function<void(const Addresses&, Stream)> run_;
};

// For a caller with a way of its own, which it takes until a compiled kernel has arrived.
class PERMUTED_EXPORT OptionalKernel {
 public:
  OptionalKernel(const Client& client, Request request, int device);

  // It counts as a call, and rises through the tiers as Client::launch does. It never waits for a
  // compile.
  [[nodiscard]] bool is_ready(Stream stream, const void* destination) const;
  // Only once it is ready. The pointers must be as aligned as the Request says, and are not
  // checked for overlap.
  void launch(const Addresses& addresses, Stream stream) const;
  [[nodiscard]] bool is_from_pack() const;
  [[nodiscard]] const Request& request() const;

 private:
  std::shared_ptr<const OptionalLaunch> launch_;
};

// A null pointer, as an empty array has, counts as on the current device.
PERMUTED_EXPORT int device_of(const void* memory);

// Whether doubles are at least a quarter as fast as floats.
PERMUTED_EXPORT bool has_fast_doubles(int device);

// These and the functions below are as in client/cuda/contexts.hpp.
struct Queue {
  int device;
  Stream stream;
  const void* memory;
};
PERMUTED_EXPORT bool is_capturing(const Queue& queue);
PERMUTED_EXPORT bool can_reach(const Queue& queue, const void* memory);
PERMUTED_EXPORT std::function<bool()> watch(const Queue& queue);
PERMUTED_EXPORT void with_relaxed_capture(const std::function<void()>& work);
PERMUTED_EXPORT void synchronize(const Queue& queue);
PERMUTED_EXPORT void order_streams(const Queue& earlier, const Queue& later);

// The second is only for a request that has one, and asks for no better kernel.
PERMUTED_EXPORT bool has_built_in_kernel(const Request& request);
PERMUTED_EXPORT void run_built_in(const Request& request, const Addresses& addresses,
                                  const Queue& queue);

// Returns whether they are loaded. It loads them only if may_load().
PERMUTED_EXPORT bool try_loading_built_in(const Client& client, const Queue& queue);

// Whether any operand is in pageable host memory.
PERMUTED_EXPORT bool is_pageable(const Request& request, const Addresses& addresses);
// For a plain move between `queue.memory`, on a GPU, and host memory. It needs only the built-in
// kernels, and returns when it is done.
PERMUTED_EXPORT void transfer(const Request& request, const Addresses& addresses,
                              const Queue& queue, int threads);

// As in client/cuda/load_gate.hpp.
PERMUTED_EXPORT void set_stream_lister(std::vector<Stream> (*lister)(int device));
PERMUTED_EXPORT bool may_load(const Client& client, const Queue& queue);

// Both return once the bytes have arrived, after the work that is now queued.
PERMUTED_EXPORT void upload(const Queue& queue, void* to, std::span<const std::byte> from);
PERMUTED_EXPORT void download(const Queue& queue, std::span<std::byte> to, const void* from);

// Such as "sm_90".
PERMUTED_EXPORT std::string architecture_of(int device);
// Empty if the user has none.
PERMUTED_EXPORT std::string cache_directory();

// The time at which the GPU ends the work that is now queued.
class PERMUTED_EXPORT Moment {
 public:
  explicit Moment(const Queue& queue);
  [[nodiscard]] bool has_come() const;
  [[nodiscard]] double seconds_since(const Moment& earlier) const;

 private:
  std::shared_ptr<const QueuedWork> work_;
};

// On a thread of its own, which takes no signal.
PERMUTED_EXPORT void in_background(std::function<void()> work);

}  // namespace permuted::for_python
