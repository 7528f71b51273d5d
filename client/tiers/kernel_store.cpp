#include "client/tiers/kernel_store.hpp"

#include "client/cuda/built_in_kernel.hpp"
#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/launch/built_in.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

using Step = Shape::Step;
using Supply = Shape::Supply;

// An exact kernel saves a few percent, and its load makes the GPU run dry. So it is only for a
// shape that comes back. Many calls do not show that, since one step of a model makes one for each
// layer. The shape must be called at this age,
constexpr std::chrono::seconds kLeastAge{1};
// which grows as a program meets more shapes, until it is longer than that program's steps.
constexpr std::chrono::milliseconds kAgeForEachShape{20};
constexpr std::chrono::seconds kMostAge{60};
// Then it is looked for in the daemon's cache, from this call on,
constexpr Int kLookInCacheAtCall = 3;
// and compiled once it has had this much of the GPU's time.
constexpr Int kCompileAfterNanoseconds = 20'000'000;
// For the guess at a call's time: a launch, and a GPU that copies 1 TB a second.
constexpr Int kLaunchNanoseconds = 2000;
constexpr Int kBytesPerNanosecond = 1000;

}  // namespace

KernelStore::KernelStore(ClientOptions options, SharedSource source)
    : options_(std::move(options)),
      source_(std::move(source)),
      forces_strategy_(!options_.strategy.empty() && options_.strategy != "auto"),
      pack_(forces_strategy_) {}

template <class MakeRequest>
SharedShape KernelStore::find_or_add(const Form& form, int device,
                                     const MakeRequest& make_request) {
  const auto* problem = std::get_if<Canonical>(&form);
  ShapeKey key = problem != nullptr ? ShapeKey{device, classify(*problem, forces_strategy_),
                                               fingerprint_of(*problem)}
                                    : ShapeKey{device, std::get<QuantizeForm>(form).variant, {}};
  // A Class knows little of a further input's alignment. But in a pack of format 1 the source
  // always leads.
  if (problem != nullptr && problem->stages.lead != kSource)
    key.fingerprint.push_back(problem->operands[problem->stages.lead].alignment);
  {
    const std::shared_lock lock(table_lock());
    if (SharedShape known = shapes_.find({&key})) return known;
  }
  const SharedShape shape(new Shape{
      .key = key,
      .device = &on_device(device),
      .coarse = problem != nullptr
                    ? coarse_class(*problem, std::get<ProblemClass>(key.fine), forces_strategy_)
                    : key.fine,
      .request = make_request(),
      .has_built_in =
          problem != nullptr && !forces_strategy_ && bind_built_in(*problem).has_value(),
      .nanoseconds_per_call =
          kLaunchNanoseconds +
          (problem != nullptr ? bytes_moved(*problem) / kBytesPerNanosecond : 0)});
  ++shapes_met_;
  const std::lock_guard lock(table_lock());
  return shapes_.add({&shape->key}, shape);
}

SharedShape KernelStore::shape_of(const Request& request, const Work& work, const Form& form,
                                  int device) {
  return find_or_add(
      form, device, [&] { return std::make_shared<const Request>(work.with_alignments(request)); });
}

SharedShape KernelStore::shape_of(const std::shared_ptr<const Request>& request, const Form& form,
                                  int device) {
  return find_or_add(form, device, [&] { return request; });
}

DeviceKernels& KernelStore::on_device(int ordinal) {
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = devices_.find(ordinal); found != devices_.end()) return *found->second;
  }
  auto device = std::make_unique<DeviceKernels>(ordinal);
  // Our start need not be the program's. Beside busy streams this is left to settle().
  if (device->gate().is_shut_for_good() && device->gate().are_streams_idle({ordinal}))
    preload(*device);
  const std::lock_guard lock(table_lock());
  return *devices_.try_emplace(ordinal, std::move(device)).first->second;
}

void KernelStore::preload(DeviceKernels& device) {
  load_built_in_kernels(device.info().ordinal);
  pack_.load_all_cubins(device.info());
  device.mark_preloaded();
}

std::vector<DeviceKernels*> KernelStore::all_devices() const {
  const std::shared_lock lock(table_lock());
  std::vector<DeviceKernels*> devices;
  devices.reserve(devices_.size());
  for (const auto& [ordinal, device] : devices_) devices.push_back(device.get());
  return devices;
}

std::vector<SharedShape> KernelStore::all_shapes() const {
  const std::shared_lock lock(table_lock());
  return shapes_.all();
}

const LoadedKernel* KernelStore::kernel_for_call(const SharedShape& shape, const Queue& queue) {
  if (!shape->has_built_in && loaded_kernel(*shape) == nullptr) held_kernel(*shape);
  if (const LoadedKernel* kernel = kernel_at_hand(shape, queue)) return kernel;
  return is_capturing(queue) ? kernel_to_capture(shape, queue) : nullptr;
}

const LoadedKernel* KernelStore::kernel_at_hand(const SharedShape& shape, const Queue& queue) {
  const Int calls = ++shape->calls;
  const LoadedKernel* kernel = loaded_kernel(*shape);
  DeviceKernels& device = *shape->device;
  if (shape->supply == Supply::kInPack) {
    if (device.gate().is_open(queue)) load_from_pack(*shape);
    return shape->kernel;
  }
  if (kernel != nullptr && (shape->supply != Supply::kFetched || kernel->is_final())) return kernel;

  const Step due = step_due(*shape, calls);
  if (fetcher_->has_arrivals_due()) sort_arrivals();
  if (kernel != nullptr && due <= shape->step && !device.has_unloaded()) return kernel;
  if (is_capturing(queue)) return kernel;
  if (device.has_unloaded()) load_arrivals(device, queue);
  if (shape->kernel == nullptr || due > shape->step) kernels_.update(*shape);
  kernel = shape->kernel;
  if (kernel == nullptr) ask_for_class(shape);
  if ((kernel == nullptr || !kernel->is_final()) && due > shape->step) ask_for_exact(shape, due);
  return kernel;
}

const LoadedKernel* KernelStore::loaded_kernel(Shape& shape) {
  if (shape.kernel == nullptr) kernels_.update(shape);
  if (shape.supply == Supply::kUndecided) look_in_pack(shape, Tier::kExact);
  // Only the kernels that prepare() has loaded may serve it.
  if (shape.supply == Supply::kPrepared && shape.kernel == nullptr)
    look_in_pack(shape, Tier::kClass);
  if (shape.supply == Supply::kInPack &&
      (shape.device->is_preloaded() || pack_.loaded(*shape.in_pack, shape.key.device) != nullptr))
    load_from_pack(shape);
  return shape.kernel;
}

void KernelStore::look_in_pack(Shape& shape, Tier highest) {
  if (const LoadedPack::Entry* entry = pack_.find(shape, highest)) {
    shape.in_pack = entry;
    shape.supply = Supply::kInPack;
  }
  Supply undecided = Supply::kUndecided;
  shape.supply.compare_exchange_strong(undecided, Supply::kFetched);
}

void KernelStore::load_from_pack(Shape& shape) {
  shape.kernel = &pack_.load(*shape.in_pack, shape);
  shape.supply = Supply::kPacked;
}

Step KernelStore::step_due(const Shape& shape, Int calls) const {
  const Step step = calls >= kCompileAfterNanoseconds / shape.nanoseconds_per_call
                        ? Step::kAskedForCompile
                        : Step::kLookedInCache;
  if (calls < kLookInCacheAtCall || step <= shape.step || shape.device->gate().is_shut_for_good())
    return Step::kNew;
  const auto age = std::min<std::chrono::milliseconds>(
      kLeastAge + shapes_met_.load() * kAgeForEachShape, kMostAge);
  return std::chrono::steady_clock::now() - shape.first_met >= age ? step : Step::kNew;
}

void KernelStore::ask_for_class(const SharedShape& shape) {
  if (fetcher_->is_taking_work() && kernels_.start_fetching_class(*shape))
    fetcher_->start({shape, request_for(*shape, Tier::kClass)}, *source_);
}

void KernelStore::ask_for_exact(const SharedShape& shape, Step step) {
  if (!fetcher_->is_taking_work() || shape->step.exchange(step) >= step || !budget_.take()) return;
  v1::GetKernelRequest request = request_for(*shape, Tier::kExact);
  request.set_only_if_cached(step == Step::kLookedInCache);
  fetcher_->start({shape, std::move(request)}, *source_);
}

void KernelStore::sort_arrivals() {
  for (Fetch& fetch : fetcher_->take_arrivals()) {
    DeviceKernels& device = *fetch.shape->device;
    // Under a gate that never opens, they wait for settle().
    fetch.kernel ? device.add_unloaded(std::move(fetch)) : load_arrival(fetch);
  }
}

// The gate is asked before each, since another thread may queue work meanwhile.
void KernelStore::load_arrivals(DeviceKernels& device, const Queue& queue) {
  while (device.has_unloaded() && device.gate().is_open(queue)) {
    if (const std::optional<Fetch> fetch = device.take_unloaded()) load_arrival(*fetch);
  }
}

void KernelStore::load_arrival(const Fetch& fetch) {
  Shape& shape = *fetch.shape;
  bool is_kept = false;
  try {
    is_kept = fetch.kernel && kernels_.add(shape, *fetch.kernel);
  } catch (const Error& error) {
    fetcher_->note_failure(error.what());
  }
  kernels_.update(shape);
  if (!fetch.is_for_exact()) {
    kernels_.end_fetching_class(shape);
  } else if (!is_kept) {
    ExactBudget::give_back();
    if (!fetch.request.only_if_cached()) shape.step = Step::kLookedInCache;
  }
}

v1::GetKernelRequest KernelStore::request_for(const Shape& shape, Tier tier) const {
  const DeviceInfo& info = shape.device->info();
  v1::GetKernelRequest request;
  write_request(*shape.request, request);
  request.set_tier(std::string(name_of(tier)));
  request.set_arch(info.arch);
  request.set_strategy(options_.strategy);
  request.set_gpu_model(info.model);
  *request.mutable_card() = to_wire(info.card);
  request.set_recipe_version(kConfigVersion);
  return request;
}

}  // namespace permuted
