#include "proto/wire/launch.hpp"

#include "proto/wire/lists.hpp"

namespace permuted {

v1::Launch::Argument::Pointer to_wire(const OperandRow& row) {
  return static_cast<v1::Launch::Argument::Pointer>(v1::Launch::Argument::POINTER_SOURCE +
                                                    static_cast<int>(row.id));
}

v1::Launch to_wire(const Binding& binding) {
  v1::Launch launch;
  launch.set_blocks(binding.blocks);
  for (const OperandRow& row : kSideRows) {
    v1::Launch::Argument& argument = *launch.add_arguments();
    argument.set_pointer(to_wire(row));
    if (binding.list_capacity == 0) continue;
    argument.mutable_pointer_list()->set_side(to_wire(row));
    argument.mutable_pointer_list()->set_capacity(binding.list_capacity);
  }
  launch.add_arguments()->set_value(binding.geometry.data(), binding.geometry.size());
  if (binding.values) {
    launch.add_arguments()->set_value(&*binding.values, sizeof(StageValues));
    launch.add_arguments()->set_value(binding.track_geometries.data(),
                                      binding.track_geometries.size());
    for (const OperandRow& row : kStageRows) launch.add_arguments()->set_pointer(to_wire(row));
    if (binding.further)
      launch.add_arguments()->set_value(&*binding.further, sizeof(FurtherValues));
  }
  for (const OperandRow& row : kSideRows.first(binding.maps.size())) {
    v1::Launch::Argument::TensorMap& entry = *launch.add_arguments()->mutable_tensor_map();
    entry.set_base(to_wire(row));
    entry.set_offset(binding.maps[row.id].offset);
    *entry.mutable_arguments() = to_wire(binding.maps[row.id].arguments);
  }
  return launch;
}

v1::TensorMapArguments to_wire(const TensorMapArguments& arguments) {
  v1::TensorMapArguments message;
  message.set_data_type(arguments.data_type);
  message.set_address(reinterpret_cast<std::uintptr_t>(arguments.address));
  assign(message.mutable_dims(), arguments.dims);
  assign(message.mutable_strides(), arguments.strides);
  assign(message.mutable_box(), arguments.box);
  assign(message.mutable_element_strides(), arguments.element_strides);
  message.set_interleave(arguments.interleave);
  message.set_swizzle(arguments.swizzle);
  message.set_l2_promotion(arguments.l2_promotion);
  message.set_oob_fill(arguments.oob_fill);
  return message;
}

TensorMapArguments from_wire(const v1::TensorMapArguments& message) {
  return {.data_type = message.data_type(),
          .address = as_pointer(message.address()),
          .dims = list_of<std::vector<Int>>(message.dims()),
          .strides = list_of<std::vector<Int>>(message.strides()),
          .box = list_of<std::vector<Int>>(message.box()),
          .element_strides = list_of<std::vector<Int>>(message.element_strides()),
          .interleave = message.interleave(),
          .swizzle = message.swizzle(),
          .l2_promotion = message.l2_promotion(),
          .oob_fill = message.oob_fill()};
}

}  // namespace permuted
