#pragma once

#include <permuted/permuted.hpp>

#include "client/tiers/batch.hpp"
#include "client/tiers/device_kernels.hpp"
#include "client/tiers/loaded_kernels.hpp"
#include "client/tiers/loaded_pack.hpp"
#include "core/base/call_table.hpp"

namespace permuted {

// The shapes that a client has met, and the policy by which each goes up through the tiers. Safe
// from any thread. No lock is held while a source is asked.
class KernelStore {
 public:
  // It also takes the kernels of $PERMUTED_PACK, and throws if that cannot be read.
  KernelStore(ClientOptions options, SharedSource source);

  // The device that a call from this thread is for.
  [[nodiscard]] int device(const void* memory = nullptr) const {
    return options_.device ? *options_.device : current_device(memory);
  }

  // Each of the first three arguments comes from the one before, but the alignments are the work's.
  SharedShape shape_of(const Request& request, const Work& work, const Form& form, int device);
  // For a request that states the form's alignments.
  SharedShape shape_of(const std::shared_ptr<const Request>& request, const Form& form, int device);

  // Counts a call. It loads what has arrived if the device's gate is open, asks for the next tier
  // if that is due, and returns the best kernel that is loaded, or null. It never waits for a
  // compile.
  const LoadedKernel* kernel_at_hand(const SharedShape& shape, const Queue& queue);

  // The same, but it waits where the built-in kernel will not do. Null means the built-in one.
  const LoadedKernel* kernel_for_call(const SharedShape& shape, const Queue& queue);

  // The best kernel that is loaded already, or null.
  const LoadedKernel* loaded_kernel(Shape& shape);

  // The first use of a device is its start, which may take some milliseconds.
  DeviceKernels& on_device(int ordinal);

  // The rest of the public calls wait, and are in waiting.cpp.

  // The best kernel that is loaded. If there is none, it waits for that of the class tier.
  const LoadedKernel& held_kernel(Shape& shape);

  // As Client::prepare and Client::settle.
  void prepare(const Request& example, std::span<const ExtentRange> ranges);
  void settle();

  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] const KernelSource& source() const { return *source_; }

 private:
  using Fetch = Fetcher::Fetch;

  template <class MakeRequest>
  SharedShape find_or_add(const Form& form, int device, const MakeRequest& make_request);
  void preload(DeviceKernels& device);
  void look_in_pack(Shape& shape, Tier highest);
  void load_from_pack(Shape& shape);
  [[nodiscard]] Shape::Step step_due(const Shape& shape, Int calls) const;
  void ask_for_class(const SharedShape& shape);
  void ask_for_exact(const SharedShape& shape, Shape::Step step);
  void sort_arrivals();
  void load_arrival(const Fetch& fetch);
  void load_arrivals(DeviceKernels& device, const Queue& queue);
  const LoadedKernel* kernel_to_capture(const SharedShape& shape, const Queue& queue);
  void fetch_and_load(const std::vector<Fetch>& fetches,
                      const std::function<void()>& while_waiting);
  [[nodiscard]] v1::GetKernelRequest request_for(const Shape& shape, Tier tier) const;
  [[nodiscard]] std::vector<SharedShape> all_shapes() const;
  [[nodiscard]] std::vector<DeviceKernels*> all_devices() const;

  ClientOptions options_;
  SharedSource source_;
  bool forces_strategy_;
  ExactBudget budget_;
  LoadedPack pack_;
  LoadedKernels kernels_;
  std::shared_ptr<Fetcher> fetcher_ = std::make_shared<Fetcher>();
  std::atomic<Int> shapes_met_ = 0;
  // These two are guarded by table_lock().
  std::map<int, std::unique_ptr<DeviceKernels>> devices_;
  CallTable<ShapeKeyRef, Shape, boost::hash<ShapeKeyRef>> shapes_;  // Each holds its own key.
};

}  // namespace permuted
