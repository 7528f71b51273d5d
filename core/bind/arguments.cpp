#include "core/bind/arguments.hpp"

namespace permuted {

Arguments::Arguments(const Binding& binding, const Pointers& pointers) {
  for (const OperandRow& row : kSideRows) {
    std::span<const void* const> addresses = row.addresses_in(pointers);
    if (binding.list_capacity > 0) {
      std::vector<const void*>& list = lists_[row.id];
      list.assign(addresses.begin(), addresses.end());
      list.resize(binding.list_capacity);
      addresses = list;
    }
    add(static_cast<const void*>(addresses.data()));
  }
  add(binding.geometry.data());
  if (!binding.values) return;

  add(&*binding.values);
  add(binding.track_geometries.data());
  for (const OperandRow& row : kStageRows)
    add(static_cast<const void*>(row.addresses_in(pointers).data()));
  if (binding.further) add(&*binding.further);
}

}  // namespace permuted
