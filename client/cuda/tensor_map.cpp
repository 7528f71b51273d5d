#include "client/cuda/tensor_map.hpp"

#include "client/cuda/contexts.hpp"
#include "core/tma/descriptor.hpp"
#include "core/tma/findings.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) &&
              alignof(TensorMap) >= alignof(CUtensorMap));

template <class T>
std::array<T, tma::kMaxRank> array_of(const std::vector<Int>& list) {
  std::array<T, tma::kMaxRank> array{};
  array.fill(1);
  std::copy_n(list.begin(), std::min(list.size(), array.size()), array.begin());
  return array;
}

// CUTLASS and Triton clear this bit for a small tensor, on drivers up to CUDA 13.1.
void mend_small_tensor(const TensorMapArguments& arguments, TensorMap& map) {
  constexpr int kLastAffectedDriver = 13010;
  constexpr Int kSmallBytes = 128 * kKiB;
  constexpr std::size_t kBit = 64 + 21;
  Int bytes = arguments.dims[0] * tma::bits_of(arguments.data_type) / 8;
  for (std::size_t i = 1; i < arguments.dims.size(); ++i)
    bytes +=
        std::min(saturating_product(arguments.dims[i] - 1, arguments.strides[i - 1]), kSmallBytes);
  if (driver().version <= kLastAffectedDriver && bytes < kSmallBytes)
    map.opaque[kBit / 8] &= ~(1U << kBit % 8);
}

}  // namespace

CUresult encode_in_driver(const TensorMapArguments& arguments, const void* address,
                          TensorMap& map) {
  return driver().cuTensorMapEncodeTiled(
      reinterpret_cast<CUtensorMap*>(&map), static_cast<CUtensorMapDataType>(arguments.data_type),
      arguments.dims.size(), const_cast<void*>(address),
      array_of<cuuint64_t>(arguments.dims).data(), array_of<cuuint64_t>(arguments.strides).data(),
      array_of<cuuint32_t>(arguments.box).data(),
      array_of<cuuint32_t>(arguments.element_strides).data(),
      static_cast<CUtensorMapInterleave>(arguments.interleave),
      static_cast<CUtensorMapSwizzle>(arguments.swizzle),
      static_cast<CUtensorMapL2promotion>(arguments.l2_promotion),
      static_cast<CUtensorMapFloatOOBfill>(arguments.oob_fill));
}

TensorMap encode_at(const TensorMapArguments& arguments, const void* address, int device) {
  const ContextScope scope({device, nullptr, address});
  TensorMap map{};
  if (const CUresult result = encode_in_driver(arguments, address, map); result != CUDA_SUCCESS) {
    TensorMapArguments placed = arguments;
    placed.address = address;
    tma::reject_if_any(check_tensor_map(placed, architecture_of(device)));
    check(result, "encode a tensor map");
  }
  mend_small_tensor(arguments, map);
  return map;
}

TensorMap encode_tensor_map(const TensorMapArguments& arguments) {
  const int device = device_of(arguments.address).value_or(current_device());
  tma::reject_if_any(check_tensor_map(arguments, architecture_of(device)));
  return encode_at(arguments, arguments.address, device);
}

TensorMap encode_tensor_map(const TensorDescriptor& descriptor) {
  const int device = device_of(descriptor.base).value_or(current_device());
  tma::reject_if_any(check_tensor_map(descriptor, architecture_of(device)));
  return encode_at(tma::arguments_of(descriptor), descriptor.base, device);
}

}  // namespace permuted
