// The operands that a Permutation can have. Its flags, its Python options and its pointers are all
// made from these rows.
#pragma once

#include <array>
#include <permuted/permutation.hpp>
#include <span>
#include <string_view>

#include "kernels_templates/stages/operands.cuh"

namespace permuted {

// A number from kernels_templates/stages/operands.cuh, or a PartId.
using OperandId = int;

// A Permutation's factors are its first further inputs.
constexpr OperandId kScale = kSides;
constexpr OperandId kBias = kSides + 1;

template <class T>
using PerOperand = std::array<T, kOperandCount>;

enum class Role {
  kSide,       // Holds the elements that are moved. It has a stride along each axis.
  kFactor,     // A number, or a tensor that broadcasts against the source.
  kPageIndex,  // A dense vector of integers that choose the pages of one side.
};

struct OperandRow {
  OperandId id;
  std::string_view name;  // In Pointers, in Execute's messages and in errors.
  Role role;
  const void* Pointers::*pointer = nullptr;  // For one that is only read.

  Operand Permutation::*factor = nullptr;  // Where the request describes a factor.

  // For page indices: where the request gives their type, and whose pages they choose.
  std::string Pages::*index_dtype = nullptr;
  OperandId side = kSource;

  // The sides have neither a flag nor a Python option, since they are a call's own arguments.
  std::string_view flag{};
  std::string_view help{};
  std::string_view option{};
};

inline constexpr auto kOperands = std::to_array<OperandRow>({
    {.id = kSource, .name = "source", .role = Role::kSide, .pointer = &Pointers::source},
    {.id = kDestination, .name = "destination", .role = Role::kSide},
    {.id = kScale,
     .name = "scale",
     .role = Role::kFactor,
     .pointer = &Pointers::scale,
     .factor = &Permutation::scale,
     .flag = "--scale",
     .help = "Multiply by this",
     .option = "scale"},
    {.id = kBias,
     .name = "bias",
     .role = Role::kFactor,
     .pointer = &Pointers::bias,
     .factor = &Permutation::bias,
     .flag = "--bias",
     .help = "Add this, after scaling",
     .option = "bias"},
    {.id = kSourcePages,
     .name = "source_pages",
     .role = Role::kPageIndex,
     .pointer = &Pointers::source_pages,
     .index_dtype = &Pages::source_index_dtype,
     .side = kSource,
     .flag = "--pages",
     .help = "Indices of the source's pages",
     .option = "pages"},
    {.id = kDestinationPages,
     .name = "destination_pages",
     .role = Role::kPageIndex,
     .pointer = &Pointers::destination_pages,
     .index_dtype = &Pages::destination_index_dtype,
     .side = kDestination,
     .flag = "--destination-pages",
     .help = "Indices of the result's pages",
     .option = "out_pages"},
});

inline constexpr std::span kSideRows = std::span(kOperands).first(kSides);
inline constexpr std::span kFactorRows = std::span(kOperands).subspan(kSides, 2);
inline constexpr std::span kPageIndexRows = std::span(kOperands).last(kSides);
inline constexpr std::span kStageRows = std::span(kOperands).subspan(kSides);

}  // namespace permuted
