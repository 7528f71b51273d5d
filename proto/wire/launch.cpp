#include "proto/wire/launch.hpp"

#include "proto/wire/lists.hpp"

namespace permuted {
namespace {

v1::Launch::Argument::Pointer pointer_named(OperandId id) {
  return static_cast<v1::Launch::Argument::Pointer>(
      v1::Launch::Argument::POINTER_SOURCE +
      (std::ranges::find(kOperands, id, &OperandRow::id) - kOperands.begin()));
}

}  // namespace

v1::Launch to_wire(const Launch& launch, const Evaluation& evaluation) {
  PerOperand<const std::string*> names{};
  for_each_array(evaluation,
                 [&](OperandId id, const Evaluation::Input& input) { names.at(id) = &input.name; });
  v1::Launch message;
  message.set_blocks(launch.blocks);
  auto pointer = launch.pointers.begin();
  for (const auto& [position, size, is_value] : launch.arguments) {
    v1::Launch::Argument& argument = *message.add_arguments();
    if (is_value) {
      argument.set_value(&launch.bytes[position], size);
    } else if (names[pointer->operand] != nullptr) {
      argument.set_input(*names[pointer++->operand]);
    } else if (pointer->count == 1) {
      argument.set_pointer(pointer_named(pointer++->operand));
    } else {
      argument.mutable_pointer_list()->set_capacity(pointer->count);
      argument.mutable_pointer_list()->set_side(pointer_named(pointer++->operand));
    }
  }
  for (const Launch::Map& map : launch.maps) {
    v1::Launch::Argument::TensorMap& entry = *message.add_arguments()->mutable_tensor_map();
    entry.set_base(pointer_named(map.operand));
    entry.set_offset(map.offset);
    *entry.mutable_arguments() = to_wire(map.arguments);
  }
  return message;
}

void write_passes(const Work& work, const KernelConfig& config, const Launches& launches,
                  v1::GetQuantizeKernelResponse& response) {
  for (const Launch& launch : launches) {
    v1::GetQuantizeKernelResponse::Pass& pass = *response.add_passes();
    pass.set_entry(config.passes.at(launch.entry));
    pass.set_blocks(launch.blocks);
    pass.set_threads(launch.threads);
    pass.set_argument(launch.bytes.data(), launch.bytes.size());
  }
  if (launches.empty()) return;
  for (const Launch::Pointer& pointer : launches.front().pointers) {
    v1::GetQuantizeKernelResponse::Pointer& message = *response.add_pointers();
    message.set_position(pointer.position);
    message.set_part(work.view(pointer.operand).name);
    message.set_offset(pointer.offset);
  }
}

void write_parts(const QuantizeProblem& problem, const PerOperand<Int>& offsets,
                 google::protobuf::RepeatedPtrField<v1::QuantizedPart>& parts) {
  for (std::size_t id = 0; id < kPartIds.size(); ++id) {
    const Part& part = problem.parts.items[id];
    if (!part.view.is_written) continue;
    v1::QuantizedPart& message = *parts.Add();
    message.set_name(part.view.name);
    message.set_dtype(std::string(part.view.dtype.name));
    assign(message.mutable_shape(), part.shape);
    assign(message.mutable_strides(), part.strides);
    message.set_offset(offsets[id]);
  }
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
