#include "client/tiers/loaded_pack.hpp"

#include "client/cuda/cubins.hpp"
#include "client/sources/settings.hpp"
#include "client/tiers/device_kernels.hpp"
#include "core/base/architecture.hpp"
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

bool LoadedPack::fits(const DeviceInfo& device) {
  if (!pack_) return false;
  const std::string misfit = pack_->misfit(device.arch, driver().version);
  if (!misfit.empty() && !has_warned_.exchange(true)) print_warning(misfit);
  return misfit.empty();
}

const LoadedPack::Entry* LoadedPack::find(const Shape& shape, Tier highest) {
  const DeviceInfo& device = shape.device->info();
  if (!pack_ || !fits(device)) return nullptr;
  const Form form = form_of(Work(*shape.request));
  const Entry* entry = pack_->find(device.arch, form, highest);
  return entry != nullptr || highest != Tier::kExact ? entry
                                                     : pack_->find(device.arch, form, Tier::kClass);
}

const LoadedKernel* LoadedPack::loaded(const Entry& entry, int device) const {
  const std::shared_lock lock(table_lock());
  const auto found = kernels_.find({device, &entry});
  return found == kernels_.end() ? nullptr : &found->second;
}

const LoadedKernel& LoadedPack::load(const Entry& entry, const Shape& shape) {
  const int device = shape.key.device;
  if (const LoadedKernel* known = loaded(entry, device)) return *known;
  auto [config, binder] = entry.binding_for(form_of(Work(*shape.request)));
  LoadedKernel kernel(entry.stored->kernel(), std::move(config), binder, device);
  const std::lock_guard lock(table_lock());
  return kernels_.try_emplace({device, &entry}, std::move(kernel)).first->second;
}

void LoadedPack::load_all_cubins(const DeviceInfo& device) {
  if (!pack_ || !fits(device)) return;
  for (const Entry& entry : pack_->entries()) {
    if (entry.architecture == parse_architecture(device.arch).number)
      load_cubin(entry.stored->kernel().key(), entry.stored->kernel().cubin());
  }
}

}  // namespace permuted
