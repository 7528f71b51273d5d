#include <permuted/permuted.h>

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

Permutation from_c(const permuted_permutation* pointer) {
  const permuted_permutation& given = required(pointer, "permutation");
  if (given.struct_size != sizeof given) {
    reject("struct_size: {} is not sizeof(permuted_permutation), which is {}", given.struct_size,
           sizeof given);
  }
  if (given.rank > kMaxRank) reject("rank: {} is over the limit of {}", given.rank, kMaxRank);
  if (given.rank > 0) required(given.shape, "shape");
  Permutation permutation{.dtype = text_of(given.dtype),
                          .shape = list_of(given.shape, given.rank),
                          .axes = list_of(given.axes, given.rank),
                          .pattern = text_of(given.pattern),
                          .source_strides = list_of(given.source_strides, given.rank),
                          .source_alignment = given.source_alignment,
                          .destination_alignment = given.destination_alignment};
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
