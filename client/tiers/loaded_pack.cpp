#include "client/tiers/loaded_pack.hpp"

#include "client/cuda/locks.hpp"
#include "client/sources/settings.hpp"
#include "jit/cache/pack.hpp"
#include "posix/posix.hpp"

namespace permuted {

LoadedPack::LoadedPack(bool forces_strategy) {
  const std::string path = environment("PERMUTED_PACK");
  try {
    if (!path.empty() && !forces_strategy) pack_.emplace(path);
  } catch (const UntrustedPack& error) {
    print_warning(error.what());
  }
}

const LoadedKernel* LoadedPack::load(const Shape& shape, Tier highest) {
  if (!pack_) return nullptr;
  const int device = shape.key.device;
  const std::string arch = architecture_of(device);
  if (const std::string misfit = pack_->misfit(arch, driver().version); !misfit.empty()) {
    if (!has_warned_.exchange(true)) print_warning(misfit);
    return nullptr;
  }
  const Form form = form_of(Work(shape.request));
  const PackedKernels::Entry* entry = pack_->find(arch, form, highest);
  if (entry == nullptr && highest == Tier::kExact) entry = pack_->find(arch, form, Tier::kClass);
  if (entry == nullptr) return nullptr;
  {
    const std::shared_lock lock(table_lock());
    if (const auto found = kernels_.find({device, entry}); found != kernels_.end())
      return &found->second;
  }
  auto [config, binder] = entry->binding_for(form);
  LoadedKernel loaded(entry->stored->kernel(), std::move(config), binder, device);
  const std::lock_guard lock(table_lock());
  return &kernels_.try_emplace({device, entry}, std::move(loaded)).first->second;
}

}  // namespace permuted
