#pragma once

#include <permuted/internal/messages.pb.h>

#include "client/cuda/loaded_kernel.hpp"
#include "core/classify/tier.hpp"

namespace permuted {

// The kernels of a pack file. Safe from any thread.
class PackedKernels {
 public:
  struct Entry {
    const internal::Pack::Entry* stored;
    int architecture;
    KernelConfig config;

    [[nodiscard]] Tier tier() const { return config.is_exact() ? Tier::kExact : Tier::kClass; }
    // How to launch it for a Form that it is for.
    [[nodiscard]] std::pair<KernelConfig, LoadedKernel::Binder> binding_for(const Form& form) const;
  };

  // Throws for a file that is not a whole pack.
  explicit PackedKernels(std::string path);

  [[nodiscard]] const internal::Pack& pack() const { return *pack_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  // Why none of its kernels can run on such a GPU. Empty if some can.
  [[nodiscard]] std::string misfit(const std::string& arch, int driver_version) const;

  // Null if there is none.
  [[nodiscard]] const Entry* find(const std::string& arch, const Form& form, Tier tier) const;

 private:
  std::string path_;
  std::unique_ptr<const internal::Pack> pack_;
  std::vector<Entry> entries_;
};

}  // namespace permuted
