#pragma once

#include <permuted/internal/messages.pb.h>

#include "core/bind/recipe.hpp"
#include "core/quantize/launches.hpp"

namespace permuted {

// The kernels of a pack file. Safe from any thread.
class PackedKernels {
 public:
  // Throws for a file that is not a whole pack.
  explicit PackedKernels(std::string path);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  // Why none of its kernels can run on such a GPU. Empty if some can.
  [[nodiscard]] std::string misfit(const std::string& arch, int driver_version) const;

  // These give null if there is none.
  [[nodiscard]] const v1::Kernel* find(const std::string& arch, const Variant& variant) const;
  [[nodiscard]] const v1::Kernel* find_exact(const std::string& arch,
                                             const Canonical& problem) const;
  [[nodiscard]] const v1::Kernel* find_class(const std::string& arch,
                                             const ProblemClass& problem_class) const;

 private:
  struct Entry {
    int architecture;
    Recipe recipe;  // Without its exact geometries, so that it binds any problem of its Class.
    std::string exact_geometries;
    const v1::Kernel* kernel;
    std::string_view first_pass;  // For a kernel that quantises, which has no recipe.
  };

  std::string path_;
  std::unique_ptr<const internal::Pack> pack_;
  std::vector<Entry> entries_;
};

}  // namespace permuted
