/// Quantising: each block of elements becomes narrow codes and one scale, so that x ~ code * scale.
#pragma once

#include <permuted/error.hpp>
#include <permuted/permutation.hpp>

namespace permuted {

/// How matrices of wide values relate to their quantised parts. The same one serves to quantise and
/// to dequantise. Shapes are outermost first, and strides count elements.
struct Quantization {
  /// "fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp4" or "nvfp4".
  std::string recipe{};
  /// Of the values: "float32", "bfloat16" or "float16".
  std::string dtype{};
  /// Of the values: (batch.., M, K).
  std::vector<std::int64_t> shape{};
  /// Of the values. Empty means dense.
  std::vector<std::int64_t> strides{};

  /// Whether there are `data` and `scales`: (M, K) codes, in blocks along K.
  bool rows = true;
  /// Whether there are `data_t` and `scales_t`: (K, M) codes, in blocks along M.
  bool columns = false;

  /// For the recipes with 8-bit codes: "float8_e4m3fn" (or empty), or "float8_e5m2".
  std::string element_dtype{};
  /// "plain" (or empty), "column_major", "column_major_padded", "transposed_padded",
  /// "packed_int32" or "blocked_scales".
  std::string scale_layout{};
  /// For the recipes with float32 scales: rounds each up to a power of two.
  bool power_of_two = false;
  /// For mxfp8 and mxfp4: how a scale is rounded. "up" (or empty), or "ocp".
  std::string rounding{};

  /// Either saves the first of two passes. Each is a number, or a float32 tensor of one element at
  /// QuantizedPointers::given. `scale` is for fp8_tensor, and `maximum`, the largest magnitude in
  /// the tensor, is for nvfp4.
  Operand scale{};
  Operand maximum{};

  /// Empty means those that quantized_parts gives by default.
  std::vector<std::int64_t> data_strides{};
  std::vector<std::int64_t> scales_strides{};
  std::vector<std::int64_t> data_t_strides{};
  std::vector<std::int64_t> scales_t_strides{};
};

/// The memory of the parts. Leave null those that quantized_parts does not list.
struct QuantizedPointers {
  void* data = nullptr;
  void* scales = nullptr;
  void* data_t = nullptr;
  void* scales_t = nullptr;
  /// For nvfp4: a float32 that multiplies all scales.
  void* tensor_scale = nullptr;
  /// For fp8_tensor, and for nvfp4 unless it is given: the largest magnitude, as a float32.
  void* maximum = nullptr;
  /// For a Quantization::scale or Quantization::maximum that is a tensor.
  const void* given = nullptr;
};

struct QuantizedPart {
  /// As in QuantizedPointers.
  std::string name;
  /// PyTorch's name. "float4_e2m1fn_x2" is a byte with two codes, the first in its low bits.
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  /// From its lowest byte to its highest.
  std::int64_t bytes = 0;
};

/// Checks a Quantization, and lists what it writes, in the order of QuantizedPointers.
PERMUTED_EXPORT std::vector<QuantizedPart> quantized_parts(const Quantization& quantization);

/// These work on host memory, on up to host_threads() threads, and give the same bits as a GPU.
PERMUTED_EXPORT void quantize_on_host(const Quantization& quantization,
                                      const QuantizedPointers& destination, const void* source);
/// It reads `data` and `scales`, or the transposed ones if Quantization::rows is false.
PERMUTED_EXPORT void dequantize_on_host(const Quantization& quantization, void* destination,
                                        const QuantizedPointers& source);

}  // namespace permuted
