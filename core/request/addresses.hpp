#pragma once

#include <algorithm>

#include "core/request/operands.hpp"
#include "core/request/quantization_fields.hpp"

namespace permuted {

// Where the operands of one call are, by their numbers. The public structs of pointers all convert
// to this.
class Addresses {
 public:
  Addresses() = default;
  Addresses(void* destination, const void* source)
      : first_{const_cast<void*>(source), destination} {}

  Addresses(const Pointers& pointers) {  // NOLINT(google-explicit-constructor)
    first_[kDestination] = pointers.destination;
    for (const OperandRow& row : kOperands) {
      if (row.pointer != nullptr) set(row.id, pointers.*row.pointer);
    }
    for (const void* source : pointers.sources) add_to_list(kSource, source);
    for (const void* destination : pointers.destinations) add_to_list(kDestination, destination);
  }

  Addresses(const void* values, const QuantizedPointers& parts)
      : first_{const_cast<void*>(values),
               parts.data,
               parts.scales,
               parts.data_t,
               parts.scales_t,
               parts.tensor_scale,
               parts.maximum,
               const_cast<void*>(parts.given)} {}

  // Of a list, they give the first.
  [[nodiscard]] void* operator[](OperandId id) const { return first_[id]; }
  [[nodiscard]] void* operator[](PartId id) const { return first_[static_cast<OperandId>(id)]; }

  void set(OperandId id, const void* address) { first_.at(id) = const_cast<void*>(address); }
  void set(PartId id, const void* address) { set(static_cast<OperandId>(id), address); }

  void add_to_list(OperandId side, const void* address) {
    lists_.at(side).push_back(const_cast<void*>(address));
    first_[side] = lists_[side].front();
  }

  [[nodiscard]] const std::vector<void*>& list(OperandId side) const { return lists_.at(side); }

  // The list, or else the one address.
  [[nodiscard]] std::span<void* const> all(OperandId id) const {
    if (id < kSides && !lists_[id].empty()) return lists_[id];
    return {&first_[id], 1};
  }

  // Memory by which a launch can find its device and its context.
  [[nodiscard]] const void* any() const {
    if (first_[kDestination] != nullptr) return first_[kDestination];
    const auto* found = std::ranges::find_if(first_, [](void* each) { return each != nullptr; });
    return found == first_.end() ? nullptr : *found;
  }

 private:
  PerOperand<void*> first_{};
  std::array<std::vector<void*>, kSides> lists_;
};

}  // namespace permuted
