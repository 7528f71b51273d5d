#include <permuted/permuted.h>

#include <cstring>
#include <permuted/permuted.hpp>

#include "client/api/c_structs.hpp"
#include "core/base/integers.hpp"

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
    required(client, "client").client.prepare(from_c(permutation), from_c(ranges, range_count));
  });
}

int permuted_client_settle(const permuted_client* client) {
  return guarded([&] { required(client, "client").client.settle(); });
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

int permuted_set_host_threads(int count) {
  return guarded([&] { permuted::set_host_threads(count); });
}

int permuted_host_threads() { return permuted::host_threads(); }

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

int permuted_client_evaluate(const permuted_client* client, const permuted_evaluation* evaluation,
                             void* destination, const void* const* arrays, size_t count,
                             CUstream_st* stream) {
  return guarded([&] {
    required(client, "client")
        .client.evaluate(from_c(evaluation), destination, from_c(arrays, count), stream);
  });
}

int permuted_evaluate_on_host(const permuted_evaluation* evaluation, void* destination,
                              const void* const* arrays, size_t count) {
  return guarded(
      [&] { permuted::evaluate_on_host(from_c(evaluation), destination, from_c(arrays, count)); });
}

int permuted_describe_result(const permuted_evaluation* evaluation, permuted_result* result) {
  return guarded([&] {
    const permuted::Evaluation given = from_c(evaluation);
    const std::vector<int64_t> shape = permuted::result_shape(given);
    permuted_result& filled = required(result, "result") = {};
    permuted::result_dtype(given).copy(filled.dtype, sizeof filled.dtype - 1);
    filled.rank = shape.size();
    std::ranges::copy(shape, filled.shape);
  });
}

int permuted_client_prepare_evaluation(const permuted_client* client,
                                       const permuted_evaluation* evaluation,
                                       const permuted_extent_range* ranges, size_t range_count) {
  return guarded([&] {
    required(client, "client").client.prepare(from_c(evaluation), from_c(ranges, range_count));
  });
}

int permuted_kernel_create_for_evaluation(const permuted_client* client,
                                          const permuted_evaluation* evaluation,
                                          permuted_kernel** kernel) {
  return guarded([&] {
    permuted_kernel*& result = required(kernel, "kernel");
    result = new permuted_kernel{required(client, "client").client.kernel(from_c(evaluation))};
  });
}

int permuted_kernel_evaluate(const permuted_kernel* kernel, void* destination,
                             const void* const* arrays, size_t count, CUstream_st* stream) {
  return guarded([&] {
    required(kernel, "kernel").kernel.evaluate(destination, from_c(arrays, count), stream);
  });
}

int permuted_describe_part(const permuted_quantization* quantization, const char* name,
                           permuted_quantized_part* part) {
  return guarded([&] {
    required(part, "part") = permuted::part_for_c(from_c(quantization), &required(name, "name"));
  });
}

int permuted_client_quantize(const permuted_client* client,
                             const permuted_quantization* quantization,
                             const permuted_quantized_pointers* destination, const void* source,
                             CUstream_st* stream) {
  return guarded([&] {
    required(client, "client")
        .client.quantize(from_c(quantization), from_c(destination), source, stream);
  });
}

int permuted_client_dequantize(const permuted_client* client,
                               const permuted_quantization* quantization, void* destination,
                               const permuted_quantized_pointers* source, CUstream_st* stream) {
  return guarded([&] {
    required(client, "client")
        .client.dequantize(from_c(quantization), destination, from_c(source), stream);
  });
}

int permuted_quantize_on_host(const permuted_quantization* quantization,
                              const permuted_quantized_pointers* destination, const void* source) {
  return guarded(
      [&] { permuted::quantize_on_host(from_c(quantization), from_c(destination), source); });
}

int permuted_dequantize_on_host(const permuted_quantization* quantization, void* destination,
                                const permuted_quantized_pointers* source) {
  return guarded(
      [&] { permuted::dequantize_on_host(from_c(quantization), destination, from_c(source)); });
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
    const permuted::LaunchConfig launch = from_c(config);
    required(function, "function").function.launch_with(launch, values.data(), sizes.data(), count);
  });
}

void permuted_function_destroy(permuted_function* function) { delete function; }
