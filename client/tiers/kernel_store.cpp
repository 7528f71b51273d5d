#include "client/tiers/kernel_store.hpp"

#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/classify/extent_ranges.hpp"
#include "jit/cache/pack.hpp"
#include "posix/posix.hpp"
#include "proto/wire/card.hpp"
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

// Ten times what it takes to start a daemon and compile.
constexpr std::chrono::seconds kCapturePatience{5};

// Of all clients together, loaded or on their way. Kernels are never unloaded.
std::atomic<Int> exact_kernels_taken = 0;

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

KernelStore::KernelStore(ClientOptions options, SharedSource source)
    : options_(std::move(options)),
      source_(std::move(source)),
      forces_strategy_(!options_.strategy.empty() && options_.strategy != "auto"),
      exact_budget_(exact_kernels_setting()) {
  const std::string path = environment("PERMUTED_PACK");
  try {
    if (!path.empty() && !forces_strategy_) pack_.emplace(path);
  } catch (const UntrustedPack& error) {
    print_warning(error.what());
  }
}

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
  return is_capturing(queue) ? kernel_to_capture(shape) : nullptr;
}

const LoadedKernel* KernelStore::rise(const std::shared_ptr<Shape>& shape, const Queue& queue,
                                      bool asks_for_class) {
  const Step due = step_due(*shape, ++shape->calls);
  const LoadedKernel* kernel = shape->kernel;
  if (kernel == nullptr) kernel = refresh(*shape);
  if (pack_ && !shape->has_met_pack && !shape->is_prepared) {
    take_from_pack(*shape);
    kernel = shape->kernel;
  }
  if (kernel != nullptr && (shape->is_prepared || shape->is_packed || is_exact(kernel) ||
                            (due <= shape->step && !fetcher_->has_arrivals_due())))
    return kernel;

  if (is_capturing(queue)) return kernel;
  if (fetcher_->has_arrivals_due()) load_arrivals();
  kernel = refresh(*shape);
  if (kernel == nullptr && !asks_for_class) return nullptr;
  if (kernel == nullptr) ask_for_class(shape);
  if (!is_exact(kernel) && due > shape->step) ask_for_exact(shape, due);
  return kernel;
}

// A graph keeps what it captured, so the class kernel is worth a short wait.
const LoadedKernel* KernelStore::kernel_to_capture(const std::shared_ptr<Shape>& shape) {
  if (!fetcher_->is_taking_work()) return nullptr;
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
  if (refresh(shape) == nullptr || !shape.is_prepared) take_from_pack(shape);
  if (const LoadedKernel* kernel = shape.kernel) return *kernel;
  keep(shape, source_->get_kernel(request_for(shape, Tier::kClass)).kernel());
  if (const LoadedKernel* kernel = refresh(shape)) return *kernel;
  fail(Code::kInternal, "the kernel that arrived is for another Class");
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

void KernelStore::take_from_pack(Shape& shape) {
  if (!pack_ || shape.has_met_pack) return;
  const v1::Kernel* kernel = packed_kernel(shape, Tier::kExact);
  if (kernel == nullptr) kernel = packed_kernel(shape, Tier::kClass);
  if (kernel != nullptr) {
    keep(shape, *kernel);
    refresh(shape);
    shape.is_packed = true;
  }
  shape.has_met_pack = true;
}

bool KernelStore::has_pack_for(const std::string& arch) {
  if (!pack_) return false;
  const std::string misfit = pack_->misfit(arch, driver().version);
  if (!misfit.empty() && !has_warned_of_pack_.exchange(true)) print_warning(misfit);
  return misfit.empty();
}

// Null if there is none.
const v1::Kernel* KernelStore::packed_kernel(const Shape& shape, Tier tier) {
  const std::string arch = architecture_of(shape.key.device);
  if (!has_pack_for(arch)) return nullptr;
  if (tier == Tier::kExact)
    return pack_->find_exact(arch, canonicalize(lower(from_wire(shape.request))));
  return pack_->find_class(arch, shape.coarse);
}

void KernelStore::ask_for_class(const std::shared_ptr<Shape>& shape) {
  if (!fetcher_->is_taking_work()) return;
  {
    const std::lock_guard lock(table_lock());
    if (!classes_on_their_way_.emplace(shape->key.device, shape->coarse).second) return;
  }
  fetcher_->start({shape, request_for(*shape, Tier::kClass)}, *source_);
}

void KernelStore::ask_for_exact(const std::shared_ptr<Shape>& shape, Step step) {
  if (!fetcher_->is_taking_work() || shape->step.exchange(step) >= step ||
      !take_from_budget(exact_budget_))
    return;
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

const QuantizeKernel& KernelStore::quantize_kernel(const Quantization& quantization,
                                                   const QuantizeAnalysis& analysis, int device) {
  const std::pair key(device, analysis.variant);
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = quantize_kernels_.find(key); found != quantize_kernels_.end())
      return found->second;
  }
  const std::string arch = architecture_of(device);
  const v1::Kernel* packed = has_pack_for(arch) ? pack_->find(arch, analysis.variant) : nullptr;
  const QuantizeKernel loaded(
      packed != nullptr
          ? *packed
          : source_->get_quantize_kernel(kernel_request(quantization, analysis.problem, arch))
                .kernel(),
      analysis.variant, device);
  const std::lock_guard lock(table_lock());
  return quantize_kernels_.try_emplace(key, loaded).first->second;
}

void KernelStore::prepare(const Permutation& example, std::span<const ExtentRange> ranges) {
  ClassSet classes;
  std::vector<Fetch> fetches;
  for (const Permutation& member :
       one_of_each_class(example, ranges, forces_strategy_, options_.while_waiting)) {
    const Problem problem = lower(member);
    const std::shared_ptr<Shape> shape = shape_of(member, problem, canonicalize(problem), device());
    const ClassKey key{shape->key.device, shape->coarse};
    classes.insert(key);
    if (const std::shared_lock lock(table_lock()); class_kernels_.contains(key)) continue;
    if (const v1::Kernel* packed = packed_kernel(*shape, Tier::kClass)) {
      keep(*shape, *packed);
      continue;
    }
    // A tuned kernel would not serve the whole Class.
    fetches.push_back({shape, request_for(*shape, Tier::kClass)});
    fetches.back().request.set_untuned(!ranges.empty());
  }
  fetch_and_load(fetches, options_.while_waiting);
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
    take_from_pack(*shape);
    const LoadedKernel* kernel = refresh(*shape);
    if (is_exact(kernel) || shape->is_packed) continue;
    if (take_from_budget(exact_budget_)) {
      fetches.push_back({shape, request_for(*shape, Tier::kExact)});
    } else if (kernel == nullptr && classes.emplace(shape->key.device, shape->coarse).second) {
      fetches.push_back({shape, request_for(*shape, Tier::kClass)});
      fetches.back().request.set_untuned(true);
    }
  }
  try {
    fetch_and_load(fetches, options_.while_waiting);
  } catch (const Error& error) {
    // With a pack, to have no compiler may be the plan. Each of these shapes has some kernel.
    if (!pack_ || error.code() != Code::kFailedPrecondition) throw;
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
    const bool is_kept = kernel && keep(*fetches[i].shape, *kernel);
    if (!is_kept && is_for_exact(fetches[i])) --exact_kernels_taken;
    refresh(*fetches[i].shape);
  }
  if (batch.failure) std::rethrow_exception(batch.failure);
}

v1::GetKernelRequest KernelStore::request_for(const Shape& shape, Tier tier) const {
  const DeviceInfo info = describe_device(shape.key.device);
  v1::GetKernelRequest request;
  *request.mutable_problem() = shape.request;
  request.set_tier(std::string(name_of(tier)));
  request.set_arch(info.arch);
  request.set_strategy(options_.strategy);
  request.set_gpu_model(info.model);
  *request.mutable_card() = to_wire(info.card);
  request.set_recipe_version(kRecipeVersion);
  return request;
}

}  // namespace permuted
