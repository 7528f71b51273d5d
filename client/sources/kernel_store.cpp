#include "client/sources/kernel_store.hpp"

#include <charconv>

#include "client/cuda/locks.hpp"
#include "core/base/error.hpp"
#include "core/base/parallel.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/classify/extent_ranges.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

using Step = Shape::Step;

// An exact kernel saves a few percent, and its load costs about a millisecond. So it is compiled
// once its shape has had this much of the GPU's time,
constexpr Int kCompileAfterNanoseconds = 20'000'000;
// and looked for in the daemon's cache at this call.
constexpr Int kLookInCacheAtCall = 3;
// For the guess at a call's time: a launch, and a GPU that copies 1 TB a second.
constexpr Int kLaunchNanoseconds = 2000;
constexpr Int kBytesPerNanosecond = 1000;

// Of all clients together, loaded or on their way. Kernels are never unloaded.
std::atomic<Int> exact_kernels_taken = 0;

Int read_exact_budget() {
  constexpr Int kDefault = 1024;
  const std::string text = environment("PERMUTED_EXACT_KERNELS");
  Int count = kDefault;
  const char* end = text.data() + text.size();
  if (!text.empty() && (std::from_chars(text.data(), end, count).ptr != end || count < 0))
    reject("PERMUTED_EXACT_KERNELS: {} must be a count, such as {}", in_quotes(text), kDefault);
  return count;
}

bool take_from_budget(Int budget) {
  if (++exact_kernels_taken <= budget) return true;
  --exact_kernels_taken;
  return false;
}

bool is_exact(const LoadedKernel* kernel) {
  return kernel != nullptr && !kernel->recipe().exact_geometries.empty();
}
bool is_for_exact(const Fetcher::Fetch& fetch) {
  return fetch.request.tier() == name_of(Tier::kExact);
}

Step step_due(const Shape& shape, Int calls) {
  if (calls < kLookInCacheAtCall) return Step::kNew;
  return calls >= kCompileAfterNanoseconds / shape.nanoseconds_per_call ? Step::kAskedForCompile
                                                                        : Step::kLookedInCache;
}

}  // namespace

KernelStore::KernelStore(const ClientOptions& options)
    : channel_(options),
      forces_strategy_(!options.strategy.empty() && options.strategy != "auto"),
      exact_budget_(read_exact_budget()) {}

std::shared_ptr<Shape> KernelStore::shape_of(const Permutation& permutation, const Problem& problem,
                                             const Canonical& canonical, int device) {
  const ShapeKey key{device, classify(canonical, forces_strategy_), fingerprint_of(canonical)};
  if (std::shared_ptr<Shape> known = shapes_.find(key)) return known;
  v1::Problem request = to_wire(permutation);
  request.set_source_alignment(problem.source().alignment);
  request.set_destination_alignment(problem.destination().alignment);
  return shapes_.add(std::shared_ptr<Shape>(new Shape{
      .key = key,
      .coarse = coarse_class(canonical, key.fine, forces_strategy_),
      .request = std::move(request),
      .has_built_in = !forces_strategy_ && bind_built_in(canonical).has_value(),
      .nanoseconds_per_call = kLaunchNanoseconds + bytes_moved(canonical) / kBytesPerNanosecond}));
}

const LoadedKernel* KernelStore::kernel_at_hand(const std::shared_ptr<Shape>& shape,
                                                const Queue& queue) {
  return rise(shape, queue, true);
}

const LoadedKernel* KernelStore::kernel_for_call(const std::shared_ptr<Shape>& shape,
                                                 const Queue& queue) {
  if (const LoadedKernel* kernel = rise(shape, queue, shape->has_built_in)) return kernel;
  if (!shape->has_built_in) return &held_kernel(*shape);
  return is_capturing(queue) ? kernel_to_capture(*shape) : nullptr;
}

const LoadedKernel* KernelStore::rise(const std::shared_ptr<Shape>& shape, const Queue& queue,
                                      bool asks_for_class) {
  const Step due = step_due(*shape, ++shape->calls);
  const LoadedKernel* kernel = shape->kernel;
  if (kernel == nullptr) kernel = refresh(*shape);
  if (kernel != nullptr &&
      (shape->is_prepared || is_exact(kernel) || (due <= shape->step && !fetcher_->has_arrivals())))
    return kernel;

  if (is_capturing(queue)) return kernel;
  if (fetcher_->has_arrivals()) load_arrivals();
  kernel = refresh(*shape);
  if (kernel == nullptr && !asks_for_class) return nullptr;
  if (kernel == nullptr) ask_for_class(shape);
  if (!is_exact(kernel) && due > shape->step) ask_for_exact(shape, due);
  return kernel;
}

// A graph keeps what it captured, so the class kernel is worth a wait.
const LoadedKernel* KernelStore::kernel_to_capture(Shape& shape) {
  if (!fetcher_->is_taking_work()) return nullptr;
  try {
    return &held_kernel(shape);
  } catch (const Error& error) {
    fetcher_->note_failure(error.what());
    return nullptr;
  }
}

const LoadedKernel& KernelStore::held_kernel(Shape& shape) {
  if (const LoadedKernel* kernel = refresh(shape)) return *kernel;
  keep(shape, channel_.get_kernel(request_for(shape, Tier::kClass)).kernel());
  if (const LoadedKernel* kernel = refresh(shape)) return *kernel;
  fail(Code::kInternal, "the daemon sent a kernel for another Class");
}

// Points the shape at the best kernel that is loaded for it.
const LoadedKernel* KernelStore::refresh(Shape& shape) {
  const ClassKey coarse{shape.key.device, shape.coarse};
  const std::shared_lock lock(table_lock());
  shape.is_prepared = prepared_classes_.contains(coarse);
  if (const auto exact = exact_kernels_.find(shape.key); exact != exact_kernels_.end())
    return shape.kernel = &exact->second;
  auto found = class_kernels_.find({shape.key.device, shape.key.fine});
  if (found == class_kernels_.end()) found = class_kernels_.find(coarse);
  return shape.kernel = found == class_kernels_.end() ? nullptr : &found->second;
}

void KernelStore::ask_for_class(const std::shared_ptr<Shape>& shape) {
  if (!fetcher_->is_taking_work()) return;
  {
    const std::lock_guard lock(table_lock());
    if (!classes_on_their_way_.emplace(shape->key.device, shape->coarse).second) return;
  }
  fetcher_->start({shape, request_for(*shape, Tier::kClass)}, channel_);
}

void KernelStore::ask_for_exact(const std::shared_ptr<Shape>& shape, Step step) {
  if (!fetcher_->is_taking_work() || shape->step.exchange(step) >= step ||
      !take_from_budget(exact_budget_))
    return;
  v1::GetKernelRequest request = request_for(*shape, Tier::kExact);
  request.set_only_if_cached(step == Step::kLookedInCache);
  fetcher_->start({shape, std::move(request)}, channel_);
}

// The first load waits for the GPU's queued work, and the rest then need not.
void KernelStore::load_arrivals() {
  for (const Fetch& fetch : fetcher_->take_arrivals()) {
    Shape& shape = *fetch.shape;
    bool is_kept = false;
    try {
      is_kept = fetch.kernel && keep(shape, *fetch.kernel);
    } catch (const Error& error) {
      fetcher_->note_failure(error.what());
    }
    refresh(shape);
    if (!is_for_exact(fetch)) {
      const std::lock_guard lock(table_lock());
      classes_on_their_way_.erase({shape.key.device, shape.coarse});
    } else if (!is_kept) {
      --exact_kernels_taken;
      if (!fetch.request.only_if_cached()) shape.step = Step::kLookedInCache;
    }
  }
}

// Returns whether it is new.
bool KernelStore::keep(const Shape& shape, const v1::Kernel& kernel) {
  LoadedKernel loaded(kernel, shape.key.device);
  const ClassKey key{shape.key.device, loaded.recipe().problem_class};
  const std::lock_guard lock(table_lock());
  return is_exact(&loaded) ? exact_kernels_.try_emplace(shape.key, std::move(loaded)).second
                           : class_kernels_.try_emplace(key, std::move(loaded)).second;
}

const BuiltInKernel& KernelStore::built_in(std::size_t kind, int device) {
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = built_in_kernels_.find({device, kind}); found != built_in_kernels_.end())
      return found->second;
  }
  const BuiltInKernel loaded(kind, device, built_in_image_for(device));
  const std::lock_guard lock(table_lock());
  return built_in_kernels_.try_emplace({device, kind}, loaded).first->second;
}

void KernelStore::prepare(const Permutation& example, std::span<const ExtentRange> ranges) {
  ClassSet classes;
  std::vector<Fetch> fetches;
  for (const Permutation& member :
       one_of_each_class(example, ranges, forces_strategy_, channel_.options().while_waiting)) {
    const Problem problem = lower(member);
    const std::shared_ptr<Shape> shape = shape_of(member, problem, canonicalize(problem), device());
    const ClassKey key{shape->key.device, shape->coarse};
    classes.insert(key);
    if (const std::shared_lock lock(table_lock()); class_kernels_.contains(key)) continue;
    // A tuned kernel would not serve the whole Class.
    fetches.push_back({shape, request_for(*shape, Tier::kClass)});
    fetches.back().request.set_untuned(!ranges.empty());
  }
  fetch_and_load(std::move(fetches));
  {
    const std::lock_guard lock(table_lock());
    prepared_classes_.merge(classes);
  }
  for (const std::shared_ptr<Shape>& shape : shapes_.all()) refresh(*shape);
}

void KernelStore::settle() {
  load_arrivals();
  std::vector<std::pair<double, std::shared_ptr<Shape>>> by_time;
  for (std::shared_ptr<Shape>& shape : shapes_.all()) {
    const double time =
        static_cast<double>(shape->calls) * static_cast<double>(shape->nanoseconds_per_call);
    if (time > 0) by_time.emplace_back(time, std::move(shape));
  }
  std::ranges::sort(by_time, std::greater());
  ClassSet classes;
  std::vector<Fetch> fetches;
  for (const auto& [time, shape] : by_time) {
    const LoadedKernel* kernel = refresh(*shape);
    if (is_exact(kernel)) continue;
    if (take_from_budget(exact_budget_)) {
      fetches.push_back({shape, request_for(*shape, Tier::kExact)});
    } else if (kernel == nullptr && classes.emplace(shape->key.device, shape->coarse).second) {
      fetches.push_back({shape, request_for(*shape, Tier::kClass)});
      fetches.back().request.set_untuned(true);
    }
  }
  fetch_and_load(std::move(fetches));
}

// What did arrive is kept even if another fetch fails.
void KernelStore::fetch_and_load(std::vector<Fetch> fetches) {
  std::exception_ptr failure;
  try {
    parallel_for(std::ssize(fetches), kParallelRequests, [&](Int i) {
      fetches[i].kernel = std::move(*channel_.get_kernel(fetches[i].request).mutable_kernel());
    });
  } catch (...) {
    failure = std::current_exception();
  }
  for (const Fetch& fetch : fetches) {
    const bool is_kept = fetch.kernel && keep(*fetch.shape, *fetch.kernel);
    if (!is_kept && is_for_exact(fetch)) --exact_kernels_taken;
    refresh(*fetch.shape);
  }
  if (failure) std::rethrow_exception(failure);
}

v1::GetKernelRequest KernelStore::request_for(const Shape& shape, Tier tier) const {
  const DeviceInfo info = describe_device(shape.key.device);
  v1::GetKernelRequest request;
  *request.mutable_problem() = shape.request;
  request.set_tier(std::string(name_of(tier)));
  request.set_arch(info.arch);
  request.set_strategy(channel_.options().strategy);
  request.set_gpu_model(info.model);
  request.set_recipe_version(kRecipeVersion);
  return request;
}

}  // namespace permuted
