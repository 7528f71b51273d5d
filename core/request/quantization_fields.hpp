// As fields.hpp and operands.hpp, for a Quantization.
#pragma once

#include <permuted/quantization.hpp>

#include "core/request/fields.hpp"

namespace permuted {

using QuantizationField = Field<Quantization, bool, std::string, Integers, Operand>;

inline constexpr auto kQuantizationFields = std::to_array<QuantizationField>({
    {"recipe", &Quantization::recipe},
    {"dtype", &Quantization::dtype},
    {"shape", &Quantization::shape},
    {"strides", &Quantization::strides},
    {"rows", &Quantization::rows},
    {"columns", &Quantization::columns},
    {"element_dtype", &Quantization::element_dtype},
    {"scale_layout", &Quantization::scale_layout},
    {"power_of_two", &Quantization::power_of_two},
    {"rounding", &Quantization::rounding},
    {"scale", &Quantization::scale},
    {"maximum", &Quantization::maximum},
    {"data_strides", &Quantization::data_strides},
    {"scales_strides", &Quantization::scales_strides},
    {"data_t_strides", &Quantization::data_t_strides},
    {"scales_t_strides", &Quantization::scales_t_strides},
});

constexpr const auto& fields_of(const Quantization&) { return kQuantizationFields; }

// All the memory that quantising or dequantising touches.
enum class PartId { kValues, kData, kScales, kDataT, kScalesT, kTensorScale, kMaximum, kGiven };

inline constexpr std::array kPartIds{PartId::kValues,  PartId::kData,    PartId::kScales,
                                     PartId::kDataT,   PartId::kScalesT, PartId::kTensorScale,
                                     PartId::kMaximum, PartId::kGiven};

template <class T>
struct PerPart {
  std::array<T, kPartIds.size()> items{};

  constexpr T& operator[](PartId id) { return items[static_cast<std::size_t>(id)]; }
  constexpr const T& operator[](PartId id) const { return items[static_cast<std::size_t>(id)]; }
};

inline constexpr PerPart<std::string_view> kPartNames{
    {"values", "data", "scales", "data_t", "scales_t", "tensor_scale", "maximum", "given"}};

// Null for the parts of one element.
inline constexpr PerPart<Integers Quantization::*> kPartStrides{
    {&Quantization::strides, &Quantization::data_strides, &Quantization::scales_strides,
     &Quantization::data_t_strides, &Quantization::scales_t_strides}};

}  // namespace permuted
