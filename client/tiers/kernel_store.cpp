#include "client/tiers/kernel_store.hpp"

#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/launch/built_in.hpp"
#include "proto/wire/card.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

using Step = Shape::Step;
using Supply = Shape::Supply;

// An exact kernel saves a few percent, and its load costs about a millisecond. So it is compiled
// once its shape has had this much of the GPU's time,
constexpr Int kCompileAfterNanoseconds = 20'000'000;
// and looked for in the daemon's cache at this call.
constexpr Int kLookInCacheAtCall = 3;
// For the guess at a call's time: a launch, and a GPU that copies 1 TB a second.
constexpr Int kLaunchNanoseconds = 2000;
constexpr Int kBytesPerNanosecond = 1000;

Step step_due(const Shape& shape, Int calls) {
  if (calls < kLookInCacheAtCall) return Step::kNew;
  return calls >= kCompileAfterNanoseconds / shape.nanoseconds_per_call ? Step::kAskedForCompile
                                                                        : Step::kLookedInCache;
}

}  // namespace

KernelStore::KernelStore(ClientOptions options, SharedSource source)
    : options_(std::move(options)),
      source_(std::move(source)),
      forces_strategy_(!options_.strategy.empty() && options_.strategy != "auto"),
      pack_(forces_strategy_) {}

SharedShape KernelStore::shape_of(const Request& request, const Work& work, const Form& form,
                                  int device) {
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
    if (SharedShape known = shapes_.find(key)) return known;
  }
  const SharedShape shape(new Shape{
      .key = key,
      .coarse = problem != nullptr
                    ? coarse_class(*problem, std::get<ProblemClass>(key.fine), forces_strategy_)
                    : key.fine,
      .request = work.with_alignments(request),
      .has_built_in =
          problem != nullptr && !forces_strategy_ && bind_built_in(*problem).has_value(),
      .nanoseconds_per_call =
          kLaunchNanoseconds +
          (problem != nullptr ? bytes_moved(*problem) / kBytesPerNanosecond : 0)});
  const std::lock_guard lock(table_lock());
  return shapes_.add(key, shape);
}

std::vector<SharedShape> KernelStore::all_shapes() const {
  const std::shared_lock lock(table_lock());
  return shapes_.all();
}

const LoadedKernel* KernelStore::kernel_at_hand(const SharedShape& shape, const Queue& queue) {
  return count_call(shape, queue, true);
}

const LoadedKernel* KernelStore::kernel_for_call(const SharedShape& shape, const Queue& queue) {
  if (const LoadedKernel* kernel = count_call(shape, queue, shape->has_built_in)) return kernel;
  if (!shape->has_built_in) return &held_kernel(*shape);
  return is_capturing(queue) ? kernel_to_capture(shape) : nullptr;
}

const LoadedKernel* KernelStore::count_call(const SharedShape& shape, const Queue& queue,
                                            bool asks_for_class) {
  const Step due = step_due(*shape, ++shape->calls);
  const LoadedKernel* kernel = look_around(*shape);
  if (kernel != nullptr && (shape->supply != Supply::kFetched || kernel->is_final() ||
                            (due <= shape->step && !fetcher_->has_arrivals_due())))
    return kernel;

  if (is_capturing(queue)) return kernel;
  if (fetcher_->has_arrivals_due()) load_arrivals();
  kernel = kernels_.update(*shape);
  if (kernel == nullptr && !asks_for_class) return nullptr;
  if (kernel == nullptr) ask_for_class(shape);
  if ((kernel == nullptr || !kernel->is_final()) && due > shape->step) ask_for_exact(shape, due);
  return kernel;
}

// The best kernel that needs no source.
const LoadedKernel* KernelStore::look_around(Shape& shape) {
  if (shape.kernel == nullptr) kernels_.update(shape);
  if (shape.supply == Supply::kUndecided) take_from_pack(shape, Tier::kExact);
  // Only the kernels that prepare() has loaded may serve it, since a load waits for the GPU.
  if (shape.supply == Supply::kPrepared && shape.kernel == nullptr)
    take_from_pack(shape, Tier::kClass);
  return shape.kernel;
}

void KernelStore::take_from_pack(Shape& shape, Tier highest) {
  if (const LoadedKernel* kernel = pack_.load(shape, highest)) {
    shape.kernel = kernel;
    shape.supply = Supply::kPacked;
  }
  Supply undecided = Supply::kUndecided;
  shape.supply.compare_exchange_strong(undecided, Supply::kFetched);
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

// The first load waits for the GPU's queued work, and the rest then need not.
void KernelStore::load_arrivals() {
  for (const Fetch& fetch : fetcher_->take_arrivals()) {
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
}

v1::GetKernelRequest KernelStore::request_for(const Shape& shape, Tier tier) const {
  const DeviceInfo info = describe_device(shape.key.device);
  v1::GetKernelRequest request;
  write_request(shape.request, request);
  request.set_tier(std::string(name_of(tier)));
  request.set_arch(info.arch);
  request.set_strategy(options_.strategy);
  request.set_gpu_model(info.model);
  *request.mutable_card() = to_wire(info.card);
  request.set_recipe_version(kConfigVersion);
  return request;
}

}  // namespace permuted
