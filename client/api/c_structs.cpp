#include "client/api/c_structs.hpp"

#include <algorithm>

#include "core/base/integers.hpp"
#include "core/lower/evaluation.hpp"
#include "core/quantize/parts.hpp"

namespace permuted {
namespace {

std::vector<Int> list_of(const Int* items, std::size_t count) {
  return items == nullptr ? std::vector<Int>() : std::vector<Int>(items, items + count);
}

template <class Struct>
Struct checked(const Struct* pointer, std::string_view name) {
  if (required(pointer, name).struct_size != sizeof(Struct)) {
    reject("struct_size: it is {}, but the {} struct has {} bytes in version {}",
           pointer->struct_size, name, sizeof(Struct), PERMUTED_VERSION);
  }
  const Struct& given = *pointer;
  if constexpr (requires { given.rank; }) {
    if (given.rank > kMaxRank) reject("rank: {} is over the limit of {}", given.rank, kMaxRank);
  }
  return given;
}

template <class Value>
std::optional<Value> optional_of(const Value* pointer) {
  return pointer == nullptr ? std::nullopt : std::optional(*pointer);
}

template <class Item>
std::span<const Item> items_of(const Item* first, std::size_t count, std::string_view name) {
  return {count == 0 ? nullptr : &required(first, name), count};
}

template <class Array>
std::vector<Int> checked_shape(const Array& given) {
  if (given.rank > kMaxRank) reject("rank: {} is over the limit of {}", given.rank, kMaxRank);
  return list_of(items_of(given.shape, given.rank, "shape").data(), given.rank);
}

Operand operand_of(const permuted_operand* given) {
  if (given == nullptr) return {};
  return {optional_of(given->value), text_of(given->dtype), checked_shape(*given),
          list_of(given->strides, given->rank), given->alignment};
}

Evaluation::Input input_of(const permuted_input& given) {
  return {text_of(given.name),
          text_of(given.dtype),
          checked_shape(given),
          list_of(given.strides, given.rank),
          given.alignment,
          optional_of(given.value),
          optional_of(given.imaginary),
          optional_of(given.integer),
          given.boolean == nullptr ? std::nullopt : std::optional(*given.boolean != 0)};
}

std::optional<Pages> pages_of(const permuted_pages* given) {
  if (given == nullptr) return std::nullopt;
  return Pages{given->axis, given->count, text_of(given->source_index_dtype),
               text_of(given->destination_index_dtype), optional_of(given->destination_extent)};
}

std::vector<std::string> texts_of(const char* const* items) {
  std::vector<std::string> texts;
  for (; items != nullptr && *items != nullptr; ++items) texts.emplace_back(*items);
  return texts;
}

std::map<std::string, std::string> texts_of(const permuted_named_text* items) {
  std::map<std::string, std::string> texts;
  for (; items != nullptr && items->name != nullptr; ++items)
    texts[items->name] = text_of(items->text);
  return texts;
}

}  // namespace

Pointers from_c(const permuted_pointers* pointer) {
  const permuted_pointers given = checked(pointer, "pointers");
  Pointers pointers{given.destination, given.source,       given.scale,
                    given.bias,        given.source_pages, given.destination_pages};
  if (given.list_length == 0) return pointers;
  pointers.destinations.assign(&required(given.destinations, "destinations"),
                               given.destinations + given.list_length);
  pointers.sources.assign(&required(given.sources, "sources"), given.sources + given.list_length);
  return pointers;
}

Permutation from_c(const permuted_permutation* pointer) {
  const permuted_permutation given = checked(pointer, "permutation");
  if (given.rank > 0) required(given.shape, "shape");
  Permutation permutation{.dtype = text_of(given.dtype),
                          .shape = list_of(given.shape, given.rank),
                          .axes = list_of(given.axes, given.rank),
                          .pattern = text_of(given.pattern),
                          .source_strides = list_of(given.source_strides, given.rank),
                          .source_alignment = given.source_alignment,
                          .destination_alignment = given.destination_alignment,
                          .source_layout = text_of(given.source_layout),
                          .destination_layout = text_of(given.destination_layout),
                          .destination_dtype = text_of(given.destination_dtype),
                          .scale = operand_of(given.scale),
                          .bias = operand_of(given.bias),
                          .conjugates = given.conjugates != 0,
                          .saturates = given.overflows == 0,
                          .padded_shape = list_of(given.padded_shape, given.rank),
                          .fill = given.fill,
                          .pages = pages_of(given.pages),
                          .list_length = given.list_length,
                          .in_place = given.in_place != 0,
                          .bits = given.bits,
                          .beta = given.beta,
                          .beta_imaginary = given.beta_imaginary,
                          .scale_imaginary = given.scale_imaginary,
                          .slots_per_page = given.slots_per_page,
                          .max_blocks = given.max_blocks,
                          .truncates = given.truncates != 0};
  for (std::size_t i = 0; i < given.size_count; ++i) {
    const permuted_size& size = (&required(given.sizes, "sizes"))[i];
    permutation.sizes[text_of(size.name)] = size.extent;
  }
  if (given.destination_strides != nullptr) {
    permutation.destination_strides =
        list_of(given.destination_strides, shape_of_result(permutation).size());
  }
  return permutation;
}

Evaluation from_c(const permuted_evaluation* pointer) {
  const permuted_evaluation given = checked(pointer, "evaluation");
  Evaluation evaluation{.expression = text_of(given.expression),
                        .destination_dtype = text_of(given.destination_dtype),
                        .shape = list_of(given.shape, given.rank),
                        .destination_alignment = given.destination_alignment};
  for (const permuted_input& input : items_of(given.inputs, given.input_count, "inputs"))
    evaluation.inputs.push_back(input_of(input));
  if (given.destination_strides != nullptr) {
    evaluation.destination_strides =
        list_of(given.destination_strides, shape_of_result(evaluation).size());
  }
  return evaluation;
}

std::vector<const void*> from_c(const void* const* arrays, std::size_t count) {
  const std::span<const void* const> given = items_of(arrays, count, "arrays");
  return {given.begin(), given.end()};
}

std::vector<ExtentRange> from_c(const permuted_extent_range* ranges, std::size_t count) {
  std::vector<ExtentRange> list;
  for (const auto& [axis, first, last] : items_of(ranges, count, "ranges"))
    list.push_back({axis, first, last});
  return list;
}

Quantization from_c(const permuted_quantization* pointer) {
  const permuted_quantization given = checked(pointer, "quantization");
  if (given.rank > 0) required(given.shape, "shape");
  Quantization quantization{.recipe = text_of(given.recipe),
                            .dtype = text_of(given.dtype),
                            .shape = list_of(given.shape, given.rank),
                            .strides = list_of(given.strides, given.rank),
                            .rows = given.omits_rows == 0,
                            .columns = given.columns != 0,
                            .element_dtype = text_of(given.element_dtype),
                            .scale_layout = text_of(given.scale_layout),
                            .power_of_two = given.power_of_two != 0,
                            .rounding = text_of(given.rounding),
                            .scale = operand_of(given.scale),
                            .maximum = operand_of(given.maximum),
                            .data_strides = list_of(given.data_strides, given.rank),
                            .data_t_strides = list_of(given.data_t_strides, given.rank)};
  if (given.scales_strides == nullptr && given.scales_t_strides == nullptr) return quantization;
  const QuantizeProblem problem = lower(quantization, Direction::kQuantize);
  const std::size_t rank =
      problem.parts[quantization.rows ? PartId::kScales : PartId::kScalesT].shape.size();
  quantization.scales_strides = list_of(given.scales_strides, rank);
  quantization.scales_t_strides = list_of(given.scales_t_strides, rank);
  return quantization;
}

QuantizedPointers from_c(const permuted_quantized_pointers* pointer) {
  const auto [size, data, scales, data_t, scales_t, tensor_scale, maximum, given] =
      checked(pointer, "pointers");
  return {data, scales, data_t, scales_t, tensor_scale, maximum, given};
}

permuted_quantized_part part_for_c(const Quantization& quantization, std::string_view name) {
  if (std::ranges::count(kPartNames.items, name) == 0)
    reject("name: {} is not that of a part, such as data or scales", in_quotes(name));
  permuted_quantized_part result{};
  for (const QuantizedPart& part : quantized_parts(quantization)) {
    if (part.name != name) continue;
    part.dtype.copy(result.dtype, sizeof result.dtype - 1);
    result.rank = part.shape.size();
    std::ranges::copy(part.shape, result.shape);
    std::ranges::copy(part.strides, result.strides);
    result.bytes = part.bytes;
  }
  return result;
}

TensorDescriptor from_c(const permuted_tensor_descriptor* pointer) {
  const permuted_tensor_descriptor given = checked(pointer, "descriptor");
  TensorDescriptor descriptor{.base = given.base,
                              .shape = list_of(given.shape, given.rank),
                              .strides = list_of(given.strides, given.rank),
                              .block_shape = list_of(given.block_shape, given.rank),
                              .dtype = text_of(given.dtype)};
  if (given.padding != nullptr) descriptor.padding = given.padding;
  if (given.swizzle_bytes != nullptr) descriptor.swizzle_bytes = *given.swizzle_bytes;
  return descriptor;
}

TensorMapArguments from_c(const permuted_tensor_map_arguments* pointer) {
  const permuted_tensor_map_arguments given = checked(pointer, "arguments");
  return {.data_type = given.data_type,
          .address = given.address,
          .dims = list_of(given.dims, given.rank),
          .strides = list_of(given.strides, std::max<std::size_t>(given.rank, 1) - 1),
          .box = list_of(given.box, given.rank),
          .element_strides = list_of(given.element_strides, given.rank),
          .interleave = given.interleave,
          .swizzle = given.swizzle,
          .l2_promotion = given.l2_promotion,
          .oob_fill = given.oob_fill};
}

ProgramSource from_c(const permuted_program_source* pointer) {
  const permuted_program_source given = checked(pointer, "source");
  return {.text = text_of(given.text),
          .file_name = text_of(given.file_name),
          .headers = texts_of(given.headers),
          .include_directories = texts_of(given.include_directories),
          .name_expressions = texts_of(given.name_expressions),
          .defines = texts_of(given.defines),
          .options = texts_of(given.options),
          .arch = text_of(given.arch)};
}

LaunchConfig from_c(const permuted_launch_config* pointer) {
  const auto [size, grid, block, shared_bytes, stream] = checked(pointer, "config");
  return {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared_bytes, stream};
}

}  // namespace permuted
