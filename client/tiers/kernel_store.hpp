#pragma once

#include <map>
#include <permuted/permuted.hpp>
#include <unordered_set>

#include "client/cuda/built_in_kernel.hpp"
#include "client/cuda/contexts.hpp"
#include "client/cuda/quantize_kernel.hpp"
#include "client/sources/packed_kernels.hpp"
#include "client/tiers/batch.hpp"
#include "client/tiers/fetcher.hpp"
#include "client/tiers/shape_table.hpp"
#include "core/classify/tier.hpp"

namespace permuted {

// A client's kernels of all tiers, and the policy by which a shape rises through them. Safe from
// any thread. Kernels are never evicted, and no lock is held while a source is asked.
class KernelStore {
 public:
  // It also takes the kernels of $PERMUTED_PACK, and throws if that cannot be read.
  KernelStore(ClientOptions options, SharedSource source);

  // The device that a call from this thread is for.
  [[nodiscard]] int device(const void* memory = nullptr) const {
    return options_.device ? *options_.device : current_device(memory);
  }

  // The first three arguments describe the same problem, but the alignments are taken from
  // `problem`.
  std::shared_ptr<Shape> shape_of(const Permutation& permutation, const Problem& problem,
                                  const Canonical& canonical, int device);

  // Counts a call. It loads what has arrived, asks for the next tier if that is due, and returns
  // the best kernel that is loaded, or null. It never waits for a compile.
  const LoadedKernel* kernel_at_hand(const std::shared_ptr<Shape>& shape, const Queue& queue);

  // The same, but it waits where the built-in kernel will not do. Null means the built-in one.
  const LoadedKernel* kernel_for_call(const std::shared_ptr<Shape>& shape, const Queue& queue);

  // The best kernel that is loaded. If there is none, it waits for that of the class tier.
  const LoadedKernel& held_kernel(Shape& shape);

  const BuiltInKernel& built_in(std::size_t kind, int device);

  // These have one tier, since they serve all sizes. The first call for a Variant waits for it.
  const QuantizeKernel& quantize_kernel(const Quantization& quantization,
                                        const QuantizeAnalysis& analysis, int device);

  // As Client::prepare and Client::settle.
  void prepare(const Permutation& example, std::span<const ExtentRange> ranges);
  void settle();

  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] const KernelSource& source() const { return *source_; }

 private:
  using ClassKey = std::pair<int, ProblemClass>;  // With the device.
  using ClassSet = std::unordered_set<ClassKey, boost::hash<ClassKey>>;
  using Fetch = Fetcher::Fetch;

  const LoadedKernel* rise(const std::shared_ptr<Shape>& shape, const Queue& queue,
                           bool asks_for_class);
  const LoadedKernel* refresh(Shape& shape);
  const LoadedKernel* kernel_to_capture(const std::shared_ptr<Shape>& shape);
  void take_from_pack(Shape& shape);
  bool has_pack_for(const std::string& arch);
  const v1::Kernel* packed_kernel(const Shape& shape, Tier tier);
  void ask_for_class(const std::shared_ptr<Shape>& shape);
  void ask_for_exact(const std::shared_ptr<Shape>& shape, Shape::Step step);
  void load_arrivals();
  void fetch_and_load(const std::vector<Fetch>& fetches,
                      const std::function<void()>& while_waiting);
  bool keep(const Shape& shape, const v1::Kernel& kernel);
  [[nodiscard]] v1::GetKernelRequest request_for(const Shape& shape, Tier tier) const;

  ClientOptions options_;
  SharedSource source_;
  std::optional<PackedKernels> pack_;
  std::atomic<bool> has_warned_of_pack_ = false;
  bool forces_strategy_;
  Int exact_budget_;
  std::shared_ptr<Fetcher> fetcher_ = std::make_shared<Fetcher>();
  ShapeTable shapes_;

  // The rest is guarded by table_lock().
  std::map<std::pair<int, std::size_t>, BuiltInKernel> built_in_kernels_;
  std::map<std::pair<int, Variant>, QuantizeKernel> quantize_kernels_;
  // Under the coarse Class, or under the fine one if the kernel is tuned.
  std::unordered_map<ClassKey, LoadedKernel, boost::hash<ClassKey>> class_kernels_;
  std::unordered_map<ShapeKey, LoadedKernel, boost::hash<ShapeKey>> exact_kernels_;
  ClassSet classes_on_their_way_;
  ClassSet prepared_classes_;
};

}  // namespace permuted
