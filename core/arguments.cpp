#include "core/arguments.hpp"

namespace permuted {

Arguments::Arguments(const Binding& binding, const Pointers& pointers) {
  if (binding.list_capacity == 0) {
    add(static_cast<const void*>(&pointers.source));
    add(static_cast<const void*>(&pointers.destination));
  } else {
    (sources_ = pointers.sources).resize(binding.list_capacity);
    (destinations_ = pointers.destinations).resize(binding.list_capacity);
    add(static_cast<const void*>(sources_.data()));
    add(static_cast<const void*>(destinations_.data()));
  }
  add(binding.geometry.data());
  if (!binding.values) return;
  add(&*binding.values);
  add(binding.lane_geometries.data());
  for (const void* const* pointer :
       {&pointers.scale, &pointers.bias, &pointers.source_pages, &pointers.destination_pages})
    add(static_cast<const void*>(pointer));
}

}  // namespace permuted
