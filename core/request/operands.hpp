// The table of operands: all the memory that a launch reads or writes. Code that handles operands
// loops over these rows, and asks for a row's role, never for its name.
#pragma once

#include <array>
#include <permuted/permutation.hpp>
#include <span>
#include <string_view>
#include <variant>

#include "kernels_templates/stages/operands.cuh"

namespace permuted {

template <class T>
using PerOperand = std::array<T, kOperandCount>;

enum class Role {
  kSide,       // Holds the elements that are moved. It has a stride along each axis.
  kFactor,     // A number, or a tensor that broadcasts against the source.
  kPageIndex,  // A dense vector of integers that choose the pages of one side.
};

// Where Pointers holds an operand. With `list`, one launch may move many such tensors.
template <class Pointer>
struct PointerMembers {
  Pointer Pointers::*one;
  std::vector<Pointer> Pointers::*list = nullptr;
};
using Read = PointerMembers<const void*>;
using Written = PointerMembers<void*>;

struct OperandRow {
  OperandId id;
  std::string_view name;  // In Pointers, in Execute's messages and in errors.
  Role role;
  std::variant<Read, Written> access;

  // For a factor: where the request describes it, and the value that changes nothing.
  Operand Permutation::*factor = nullptr;
  double neutral = 0;

  // For page indices: where the request gives their type, and whose pages they choose.
  std::string Pages::*index_dtype = nullptr;
  OperandId side = kSource;

  // The sides have neither a flag nor a Python option, since they are a call's own arguments.
  std::string_view flag{};
  std::string_view help{};
  std::string_view option{};

  [[nodiscard]] constexpr bool is_written() const {
    return std::holds_alternative<Written>(access);
  }

  // Empty unless a list is given for it.
  [[nodiscard]] std::span<const void* const> list_in(const Pointers& pointers) const {
    using List = std::span<const void* const>;
    return std::visit([&](auto at) { return at.list ? List(pointers.*at.list) : List(); }, access);
  }

  // The list, or else the one pointer.
  [[nodiscard]] std::span<const void* const> addresses_in(const Pointers& pointers) const {
    if (const auto list = list_in(pointers); !list.empty()) return list;
    return {std::visit([&](auto at) -> const void* const* { return &(pointers.*at.one); }, access),
            1};
  }

  [[nodiscard]] const void* address_in(const Pointers& pointers) const {
    return addresses_in(pointers).front();
  }

  void set_address(Pointers& pointers, const void* address) const {
    std::visit([&](auto at) { pointers.*at.one = const_cast<void*>(address); }, access);
  }

  // For a row that can be a list.
  void add_to_list(Pointers& pointers, const void* address) const {
    std::visit([&](auto at) { (pointers.*at.list).push_back(const_cast<void*>(address)); }, access);
  }
};

inline constexpr PerOperand<OperandRow> kOperands{{
    {.id = kSource,
     .name = "source",
     .role = Role::kSide,
     .access = Read{&Pointers::source, &Pointers::sources}},
    {.id = kDestination,
     .name = "destination",
     .role = Role::kSide,
     .access = Written{&Pointers::destination, &Pointers::destinations}},
    {.id = kScale,
     .name = "scale",
     .role = Role::kFactor,
     .access = Read{&Pointers::scale},
     .factor = &Permutation::scale,
     .neutral = 1,
     .flag = "--scale",
     .help = "Multiply by this",
     .option = "scale"},
    {.id = kBias,
     .name = "bias",
     .role = Role::kFactor,
     .access = Read{&Pointers::bias},
     .factor = &Permutation::bias,
     .neutral = -0.0,  // Adding +0 would change the sign of a negative zero.
     .flag = "--bias",
     .help = "Add this, after scaling",
     .option = "bias"},
    {.id = kSourcePages,
     .name = "source_pages",
     .role = Role::kPageIndex,
     .access = Read{&Pointers::source_pages},
     .index_dtype = &Pages::source_index_dtype,
     .side = kSource,
     .flag = "--pages",
     .help = "Indices of the source's pages",
     .option = "pages"},
    {.id = kDestinationPages,
     .name = "destination_pages",
     .role = Role::kPageIndex,
     .access = Read{&Pointers::destination_pages},
     .index_dtype = &Pages::destination_index_dtype,
     .side = kDestination,
     .flag = "--destination-pages",
     .help = "Indices of the result's pages",
     .option = "out_pages"},
}};

inline constexpr std::span kSideRows = std::span(kOperands).first(kSides);
inline constexpr std::span kFactorRows = std::span(kOperands).subspan(kSides, kFactors);
inline constexpr std::span kStridedRows = std::span(kOperands).first(kStridedOperands);
inline constexpr std::span kPageIndexRows = std::span(kOperands).subspan(kStridedOperands);
// Those that only a problem with stages can have.
inline constexpr std::span kStageRows = std::span(kOperands).subspan(kSides);

static_assert(
    [] {
      for (int id = 0; id < kOperandCount; ++id) {
        const Role role = id < kSides             ? Role::kSide
                          : id < kStridedOperands ? Role::kFactor
                                                  : Role::kPageIndex;
        if (kOperands[id].id != id || kOperands[id].role != role) return false;
      }
      return true;
    }(),
    "the rows must be in the order of OperandId");

}  // namespace permuted
