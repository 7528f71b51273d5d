// The calls of KernelStore that wait for a source.
#include "client/cuda/built_in_kernel.hpp"
#include "client/tiers/kernel_store.hpp"
#include "core/base/error.hpp"
#include "core/work/extent_ranges.hpp"

namespace permuted {
namespace {

// Ten times what it takes to start a daemon and compile.
constexpr std::chrono::seconds kCapturePatience{5};

}  // namespace

// A graph keeps what it captured, so the class kernel is worth a short wait.
const LoadedKernel* KernelStore::kernel_to_capture(const SharedShape& shape, const Queue& queue) {
  if (!fetcher_->is_taking_work() || !shape->device->gate().is_open(queue)) return nullptr;
  const auto deadline = std::chrono::steady_clock::now() + kCapturePatience;
  try {
    fetch_and_load({{shape, request_for(*shape, Tier::kClass)}}, [&] {
      if (options_.while_waiting) options_.while_waiting();
      if (std::chrono::steady_clock::now() > deadline)
        fail(Code::kDeadlineExceeded, "a kernel for a graph did not arrive within {} s",
             kCapturePatience.count());
    });
  } catch (const Error& error) {
    fetcher_->note_failure(error.what());
  }
  return shape->kernel;
}

const LoadedKernel& KernelStore::held_kernel(Shape& shape) {
  kernels_.update(shape);
  loaded_kernel(shape);
  if (shape.supply == Shape::Supply::kInPack) load_from_pack(shape);
  if (const LoadedKernel* kernel = shape.kernel) return *kernel;
  kernels_.add(shape, source_->get_kernel(request_for(shape, Tier::kClass)).kernel());
  if (const LoadedKernel* kernel = kernels_.update(shape)) return *kernel;
  fail(Code::kInternal, "the kernel that arrived is for another Class");
}

void KernelStore::prepare(const Request& example, std::span<const ExtentRange> ranges) {
  // A built-in kernel zeroes the skipped pages of a fresh result.
  const auto* permutation = std::get_if<Permutation>(&example);
  if (permutation != nullptr && permutation->pages) load_built_in_kernels(device());
  LoadedKernels::ClassSet classes;
  std::vector<Fetch> fetches;
  for (const Request& member :
       one_of_each_class(example, ranges, forces_strategy_, options_.while_waiting)) {
    const Work work(member);
    const SharedShape shape = shape_of(member, work, form_of(work), device());
    classes.insert(LoadedKernels::class_of(*shape));
    if (kernels_.has_class_of(*shape)) continue;
    if (const LoadedPack::Entry* entry = pack_.find(*shape, Tier::kClass)) {
      pack_.load(*entry, *shape);
      continue;
    }
    // A tuned kernel would not serve the whole Class.
    fetches.push_back({shape, request_for(*shape, Tier::kClass)});
    fetches.back().request.set_untuned(!ranges.empty());
  }
  fetch_and_load(fetches, options_.while_waiting);
  kernels_.mark_prepared(std::move(classes));
  for (const SharedShape& shape : all_shapes()) kernels_.update(*shape);
}

void KernelStore::settle() {
  sort_arrivals();
  for (DeviceKernels* device : all_devices()) {
    if (device->gate().is_shut_for_good() && !device->is_preloaded()) preload(*device);
    while (const std::optional<Fetch> fetch = device->take_unloaded()) load_arrival(*fetch);
  }
  std::vector<std::pair<double, SharedShape>> by_time;
  for (SharedShape& shape : all_shapes()) {
    const double time =
        static_cast<double>(shape->calls) * static_cast<double>(shape->nanoseconds_per_call);
    if (time > 0) by_time.emplace_back(time, std::move(shape));
  }
  std::ranges::sort(by_time, std::greater());
  LoadedKernels::ClassSet classes;
  std::vector<Fetch> fetches;
  for (const auto& [time, shape] : by_time) {
    look_in_pack(*shape, Tier::kExact);
    if (shape->supply == Shape::Supply::kInPack) load_from_pack(*shape);
    const LoadedKernel* kernel = kernels_.update(*shape);
    if (kernel != nullptr && (kernel->is_final() || shape->supply == Shape::Supply::kPacked))
      continue;
    const bool gets_exact = budget_.take();
    if (gets_exact) fetches.push_back({shape, request_for(*shape, Tier::kExact)});
    // Where nothing is loaded later, other shapes of its class will need that kernel.
    const bool needs_class = !gets_exact || shape->device->gate().is_shut_for_good();
    if (kernel == nullptr && needs_class &&
        classes.emplace(shape->key.device, shape->coarse).second) {
      fetches.push_back({shape, request_for(*shape, Tier::kClass)});
      fetches.back().request.set_untuned(true);
    }
  }
  try {
    fetch_and_load(fetches, options_.while_waiting);
  } catch (const Error& error) {
    // With a pack, to have no compiler may be the plan. Each of these shapes has some kernel.
    if (!pack_.exists() || error.code() != Code::kFailedPrecondition) throw;
    fetcher_->note_failure(error.what());
  }
}

// What did arrive is kept even if another fetch fails.
void KernelStore::fetch_and_load(const std::vector<Fetch>& fetches,
                                 const std::function<void()>& while_waiting) {
  std::vector<v1::GetKernelRequest> requests;
  requests.reserve(fetches.size());
  for (const Fetch& fetch : fetches) requests.push_back(fetch.request);
  const Batch batch = fetch_batch(*source_, std::move(requests), while_waiting);
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    const std::optional<v1::Kernel>& kernel = batch.kernels[i];
    const bool is_kept = kernel && kernels_.add(*fetches[i].shape, *kernel);
    if (!is_kept && fetches[i].is_for_exact()) ExactBudget::give_back();
    kernels_.update(*fetches[i].shape);
  }
  if (batch.failure) std::rethrow_exception(batch.failure);
}

}  // namespace permuted
