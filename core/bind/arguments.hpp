#pragma once

#include "core/bind/recipe.hpp"

namespace permuted {

// The arguments of one launch, as cuLaunchKernel takes them: a pointer to each. It points into the
// Binding and the Pointers, and into itself.
class Arguments {
 public:
  Arguments(const Binding& binding, const Pointers& pointers);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  // For the tensor maps, which come last.
  void add(const void* value) { list_.push_back(const_cast<void*>(value)); }

  [[nodiscard]] std::span<void*> list() { return {list_.data(), list_.size()}; }

 private:
  boost::container::small_vector<void*, 12> list_;
  std::array<std::vector<const void*>, kSides> lists_;  // Each filled up to its capacity.
};

}  // namespace permuted
