#include "casts.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "client/api/for_python.hpp"

namespace permuted::python {
namespace {

// A sample runs through every value of an element's upper 16 bits. For float32 it does so with each
// of these lower bits: those at and around the ties of float16 and bfloat16.
constexpr std::uint32_t kUpperValues = 1 << 16;
constexpr std::array<std::uint32_t, 8> kLowerBits{0,      1,      0x0FFF, 0x1000,
                                                  0x1001, 0x3000, 0x8000, 0x8001};
// It is read as a matrix, so that it can be transposed.
constexpr std::int64_t kSampleRows = 8;

std::vector<std::byte> sample_of(const torch::ElementType& type) {
  const auto lowers = std::span(kLowerBits).first(type.bytes == 4 ? kLowerBits.size() : 1);
  std::vector<std::byte> sample(lowers.size() * kUpperValues * type.bytes);
  std::byte* next = sample.data();
  for (const std::uint32_t lower : lowers) {
    for (std::uint32_t upper = 0; upper < kUpperValues; ++upper, next += type.bytes) {
      const std::uint32_t bits = type.bytes == 4 ? upper << 16 | lower : upper;
      std::memcpy(next, &bits, type.bytes);
    }
  }
  return sample;
}

bool is_float(const torch::ElementType& type) {
  return type.name == "float32" || type.name == "float16" || type.name == "bfloat16";
}

}  // namespace

bool is_known_cast(const torch::ElementType& from, const torch::ElementType& to) {
  return (is_float(from) || from.name == "uint8") && is_float(to);
}

// PyTorch widens a bfloat16 by a shift, which keeps a NaN's payload, and our cast does not. A
// product of integers does the same, but is worked out in doubles, which are slow on many GPUs.
void describe_cast(const torch::ElementType& from, const torch::ElementType& to, int device,
                   Permutation& permutation) {
  const bool shifts = from.name == "bfloat16" && to.name == "float32" && device != torch::kHost &&
                      for_python::has_fast_doubles(device);
  permutation.dtype = shifts ? "uint16" : from.name;
  permutation.destination_dtype = shifts ? "uint32" : &from == &to ? "" : to.name;
  if (shifts) permutation.scale.value = 1 << 16;
}

bool casts_as_we_do(const torch::Kernels& kernels, const torch::Tensor& source,
                    const torch::Tensor& destination) {
  const torch::Silence silence;
  const torch::ElementType& from = *torch::view_of(source, false).value().type;
  const torch::ElementType& to = *torch::view_of(destination, false).value().type;
  std::vector<std::byte> sample = sample_of(from);
  const std::int64_t columns = std::ssize(sample) / from.bytes / kSampleRows;
  using Pair = std::array<std::int64_t, 2>;
  const Pair shape{kSampleRows, columns};
  const Pair by_rows{columns, 1};
  const torch::OwnedTensor input = torch::empty_like(source, shape, by_rows);
  kernels.copy(*input, *torch::over_host_memory(sample.data(), from, shape, by_rows), false);

  std::vector<std::byte> theirs(kSampleRows * columns * to.bytes);
  std::vector<std::byte> ours(theirs.size());
  // PyTorch has one kernel for dense tensors, and another for strided ones.
  return std::ranges::all_of(std::array{by_rows, Pair{1, kSampleRows}}, [&](const Pair& strides) {
    const torch::OwnedTensor output = torch::empty_like(destination, shape, strides);
    kernels.copy(*output, *input, false);
    kernels.copy(*torch::over_host_memory(theirs.data(), to, shape, strides), *output, false);
    // Our CPU path and our kernels give the same bits.
    Permutation cast{.shape = {shape.begin(), shape.end()},
                     .axes = {0, 1},
                     .destination_strides = {strides.begin(), strides.end()}};
    describe_cast(from, to, torch::device_of(source).value(), cast);
    // To start further threads would take longer than the cast.
    for_python::permute_on_host(cast, {ours.data(), sample.data()}, 1);
    return ours == theirs;
  });
}

}  // namespace permuted::python
