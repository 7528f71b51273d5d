#include <permuted/permuted.h>

#include <cstring>
#include <permuted/permuted.hpp>

#include "core/error.hpp"
#include "core/integers.hpp"

// NOLINTBEGIN(readability-identifier-naming): the C names
struct permuted_client {
  permuted::Client client;
};
struct permuted_kernel {
  permuted::Kernel kernel;
};
struct permuted_program {
  permuted::Program program;
};
struct permuted_function {
  permuted::Function function;
};
// NOLINTEND(readability-identifier-naming)

namespace permuted {
namespace {

thread_local std::string last_error;

template <class Action>
int guarded(Action action) noexcept {
  try {
    action();
    return 0;
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    last_error = error.what();
    return static_cast<int>(error.code());
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{}: the pointer is null, but is required", name);
  return *pointer;
}

std::string text_of(const char* text) { return text == nullptr ? "" : text; }

std::vector<Int> list_of(const Int* items, std::size_t count) {
  return items == nullptr ? std::vector<Int>() : std::vector<Int>(items, items + count);
}

template <class Struct>
const Struct& checked(const Struct* pointer, std::string_view name) {
  const Struct& given = required(pointer, name);
  if (given.struct_size != sizeof given) {
    reject("struct_size: {} is not the size of the {} struct, which is {}", given.struct_size, name,
           sizeof given);
  }
  if constexpr (requires { given.rank; }) {
    if (given.rank > kMaxRank) reject("rank: {} is over the limit of {}", given.rank, kMaxRank);
  }
  return given;
}

Operand from_c(const permuted_operand* given) {
  if (given == nullptr) return {};
  if (given->rank > kMaxRank) reject("rank: {} is over the limit of {}", given->rank, kMaxRank);
  if (given->rank > 0) required(given->shape, "shape");
  return {given->value == nullptr ? std::nullopt : std::optional(*given->value),
          text_of(given->dtype), list_of(given->shape, given->rank),
          list_of(given->strides, given->rank)};
}

std::optional<Pages> from_c(const permuted_pages* given) {
  if (given == nullptr) return std::nullopt;
  return Pages{given->axis, given->count, text_of(given->source_index_dtype),
               text_of(given->destination_index_dtype),
               given->destination_extent == nullptr ? std::nullopt
                                                    : std::optional(*given->destination_extent)};
}

Pointers from_c(const permuted_pointers* pointer) {
  const permuted_pointers& given = checked(pointer, "pointers");
  Pointers pointers{given.destination, given.source,       given.scale,
                    given.bias,        given.source_pages, given.destination_pages};
  if (given.list_length == 0) return pointers;
  pointers.destinations.assign(&required(given.destinations, "destinations"),
                               given.destinations + given.list_length);
  pointers.sources.assign(&required(given.sources, "sources"), given.sources + given.list_length);
  return pointers;
}

Permutation from_c(const permuted_permutation* pointer) {
  const permuted_permutation& given = checked(pointer, "permutation");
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
                          .scale = from_c(given.scale),
                          .bias = from_c(given.bias),
                          .conjugates = given.conjugates != 0,
                          .saturates = given.overflows == 0,
                          .padded_shape = list_of(given.padded_shape, given.rank),
                          .fill = given.fill,
                          .pages = from_c(given.pages),
                          .list_length = given.list_length,
                          .in_place = given.in_place != 0};
  for (std::size_t i = 0; i < given.size_count; ++i) {
    const permuted_size& size = (&required(given.sizes, "sizes"))[i];
    permutation.sizes[text_of(size.name)] = size.extent;
  }
  if (given.destination_strides != nullptr) {
    permutation.destination_strides =
        list_of(given.destination_strides, result_shape(permutation).size());
  }
  return permutation;
}

TensorDescriptor from_c(const permuted_tensor_descriptor* pointer) {
  const permuted_tensor_descriptor& given = checked(pointer, "descriptor");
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
  const permuted_tensor_map_arguments& given = checked(pointer, "arguments");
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

ProgramSource from_c(const permuted_program_source* pointer) {
  const permuted_program_source& given = checked(pointer, "source");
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
  const auto& [size, grid, block, shared_bytes, stream] = checked(pointer, "config");
  return {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared_bytes, stream};
}

template <class Form>
int encode_for_c(const Form* form, permuted_tensor_map* map) {
  return guarded([&] {
    permuted_tensor_map& result = required(map, "map");
    std::memcpy(result.opaque, encode_tensor_map(from_c(form)).opaque, sizeof result);
  });
}

}  // namespace
}  // namespace permuted

using permuted::from_c;
using permuted::guarded;
using permuted::required;

const char* permuted_last_error() { return permuted::last_error.c_str(); }

int permuted_client_create(const char* server, const char* token, permuted_client** client) {
  return guarded([&] {
    permuted_client*& result = required(client, "client");
    result = new permuted_client{
        permuted::Client({permuted::text_of(server), permuted::text_of(token)})};
  });
}

void permuted_client_destroy(permuted_client* client) { delete client; }

int permuted_client_launch(const permuted_client* client, const permuted_permutation* permutation,
                           void* destination, const void* source, CUstream_st* stream) {
  return guarded([&] {
    required(client, "client").client.launch(from_c(permutation), destination, source, stream);
  });
}

int permuted_client_prepare(const permuted_client* client, const permuted_permutation* permutation,
                            const permuted_extent_range* ranges, size_t range_count) {
  return guarded([&] {
    std::vector<permuted::ExtentRange> list;
    for (std::size_t i = 0; i < range_count; ++i) {
      const permuted_extent_range& range = (&required(ranges, "ranges"))[i];
      list.push_back({range.axis, range.first, range.last});
    }
    required(client, "client").client.prepare(from_c(permutation), list);
  });
}

int permuted_kernel_create(const permuted_client* client, const permuted_permutation* permutation,
                           permuted_kernel** kernel) {
  return guarded([&] {
    permuted_kernel*& result = required(kernel, "kernel");
    result = new permuted_kernel{required(client, "client").client.kernel(from_c(permutation))};
  });
}

int permuted_kernel_launch(const permuted_kernel* kernel, void* destination, const void* source,
                           CUstream_st* stream) {
  return guarded([&] { required(kernel, "kernel").kernel.launch(destination, source, stream); });
}

void permuted_kernel_destroy(permuted_kernel* kernel) { delete kernel; }

int permuted_result_shape(const permuted_permutation* permutation, int64_t* shape, size_t* rank) {
  return guarded([&] {
    const std::vector<int64_t> result = permuted::result_shape(from_c(permutation));
    std::ranges::copy(result, &required(shape, "shape"));
    required(rank, "rank") = result.size();
  });
}

int permuted_permute_on_host(const permuted_permutation* permutation, void* destination,
                             const void* source) {
  return guarded([&] { permuted::permute_on_host(from_c(permutation), destination, source); });
}

int permuted_client_launch_with(const permuted_client* client,
                                const permuted_permutation* permutation,
                                const permuted_pointers* pointers, CUstream_st* stream) {
  return guarded([&] {
    required(client, "client").client.launch(from_c(permutation), from_c(pointers), stream);
  });
}

int permuted_kernel_launch_with(const permuted_kernel* kernel, const permuted_pointers* pointers,
                                CUstream_st* stream) {
  return guarded([&] { required(kernel, "kernel").kernel.launch(from_c(pointers), stream); });
}

int permuted_permute_on_host_with(const permuted_permutation* permutation,
                                  const permuted_pointers* pointers) {
  return guarded([&] { permuted::permute_on_host(from_c(permutation), from_c(pointers)); });
}

int permuted_layout_cosize(const char* layout, int64_t* cosize) {
  return guarded([&] {
    required(cosize, "cosize") =
        permuted::parse_layout(&required(layout, "layout")).layout.cosize();
  });
}

int permuted_encode_descriptor(const permuted_tensor_descriptor* descriptor,
                               permuted_tensor_map* map) {
  return permuted::encode_for_c(descriptor, map);
}

int permuted_encode_arguments(const permuted_tensor_map_arguments* arguments,
                              permuted_tensor_map* map) {
  return permuted::encode_for_c(arguments, map);
}

int permuted_program_create(const permuted_client* client, const permuted_program_source* source,
                            permuted_program** program) {
  return guarded([&] {
    permuted_program*& result = required(program, "program");
    result = new permuted_program{required(client, "client").client.compile(from_c(source))};
  });
}

const char* permuted_program_log(const permuted_program* program) {
  return program == nullptr ? "" : program->program.log().c_str();
}

void permuted_program_destroy(permuted_program* program) { delete program; }

int permuted_function_create(const permuted_program* program, const char* name,
                             permuted_function** function) {
  return guarded([&] {
    permuted_function*& result = required(function, "function");
    result = new permuted_function{
        required(program, "program").program.function(&required(name, "name"))};
  });
}

int permuted_function_launch(const permuted_function* function,
                             const permuted_launch_config* config,
                             const permuted_argument* arguments, size_t count) {
  return guarded([&] {
    boost::container::small_vector<const void*, 16> values;
    boost::container::small_vector<size_t, 16> sizes;
    for (size_t i = 0; i < count; ++i) {
      const permuted_argument& argument = (&required(arguments, "arguments"))[i];
      values.push_back(&required(static_cast<const char*>(argument.value), "arguments.value"));
      sizes.push_back(argument.size);
    }
    required(function, "function")
        .function.launch_with(from_c(config), values.data(), sizes.data(), count);
  });
}

void permuted_function_destroy(permuted_function* function) { delete function; }
