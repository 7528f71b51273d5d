// The one list of a request's fields. The wire form, the flags, case files and Python's options are
// all made from it. tests/surfaces checks that the hand-written public headers agree with it.
#pragma once

#include <array>
#include <permuted/permutation.hpp>
#include <string_view>
#include <variant>

namespace permuted {

using Integers = std::vector<std::int64_t>;
using AxisSizes = std::map<std::string, std::int64_t>;

// Which commands have a field's flag.
enum class FlagGroup {
  kNone,    // It has no flag, or its flags are those of its operands.
  kTensor,  // Describes memory. Only commands with no input file to read that from have it.
  kOrder,   // Every command that takes a problem has it.
  kStage,   // As kOrder, but the help lists these flags under their own heading.
};

struct Flag {
  FlagGroup group = FlagGroup::kNone;
  std::string_view names{};  // A switch's flag sets it to the opposite of its default.
  std::string_view help{};
  std::string_view form{};  // Of its value, if its type does not say enough.
};

template <class Struct, class... Values>
struct Field {
  std::string_view name;  // In the struct, in the Protobuf message and in case files.
  std::variant<Values Struct::*...> member;
  Flag flag{};
  std::string_view option{};  // In Python, if users set it by a keyword.
  std::string_view alias{};   // A second name in case files.
};

using OperandField = Field<Operand, std::optional<double>, std::string, Integers, std::int64_t>;

inline constexpr auto kOperandFields = std::to_array<OperandField>({
    {"value", &Operand::value},
    {"dtype", &Operand::dtype},
    {"shape", &Operand::shape},
    {"strides", &Operand::strides},
    {"alignment", &Operand::alignment},
});

using PagesField = Field<Pages, std::int64_t, std::optional<std::int64_t>, std::string>;

inline constexpr auto kPagesFields = std::to_array<PagesField>({
    {"axis", &Pages::axis},
    {"count", &Pages::count},
    {"source_index_dtype", &Pages::source_index_dtype},
    {"destination_index_dtype", &Pages::destination_index_dtype},
    {"destination_extent", &Pages::destination_extent},
});

using RequestField = Field<Permutation, bool, std::int64_t, double, std::string, Integers,
                           AxisSizes, Operand, std::optional<Pages>>;

inline constexpr auto kRequestFields = std::to_array<RequestField>({
    {.name = "dtype",
     .member = &Permutation::dtype,
     .flag = {FlagGroup::kTensor, "--dtype", "Such as float16 or bf16"}},
    {.name = "shape",
     .member = &Permutation::shape,
     .flag = {FlagGroup::kTensor, "--shape",
              "Of the source, such as 8,16 or 8x16; a layout can stand for it"}},
    {.name = "axes",
     .member = &Permutation::axes,
     .flag = {FlagGroup::kOrder, "--axes", "As in numpy.transpose; a matrix needs none"},
     .alias = "perm"},
    {.name = "pattern",
     .member = &Permutation::pattern,
     .flag = {FlagGroup::kOrder, "--pattern", "An einops pattern, such as 'b h w c -> b c h w'"}},
    {.name = "sizes",
     .member = &Permutation::sizes,
     .flag = {FlagGroup::kOrder, "--size", "The extent of a pattern axis"}},
    {.name = "source_strides",
     .member = &Permutation::source_strides,
     .flag = {FlagGroup::kTensor, "--strides", "Of the source, in elements (default dense)"},
     .alias = "strides"},
    {.name = "destination_strides",
     .member = &Permutation::destination_strides,
     .flag = {FlagGroup::kTensor, "--destination-strides",
              "Of the result, in elements (default dense)"}},
    {.name = "source_alignment",
     .member = &Permutation::source_alignment,
     .flag = {FlagGroup::kTensor, "--alignment", "Of the source pointer, in bytes (default 256)"}},
    {.name = "destination_alignment",
     .member = &Permutation::destination_alignment,
     .flag = {FlagGroup::kTensor, "--destination-alignment", "Of the destination pointer"}},
    {.name = "source_layout",
     .member = &Permutation::source_layout,
     .flag = {FlagGroup::kOrder, "--layout,--source-layout",
              "Of the source, as CuTe prints it, with a top-level mode for each axis"}},
    {.name = "destination_layout",
     .member = &Permutation::destination_layout,
     .flag = {FlagGroup::kOrder, "--destination-layout", "Likewise, of the result"}},
    {.name = "destination_dtype",
     .member = &Permutation::destination_dtype,
     .flag = {FlagGroup::kStage, "--to", "Cast to this type", "DTYPE"},
     .option = "dtype"},
    {.name = "scale", .member = &Permutation::scale},
    {.name = "bias", .member = &Permutation::bias},
    {.name = "conjugates",
     .member = &Permutation::conjugates,
     .flag = {FlagGroup::kStage, "--conjugate", "Conjugate complex numbers"},
     .option = "conjugate"},
    {.name = "saturates",
     .member = &Permutation::saturates,
     .flag = {FlagGroup::kStage, "--no-saturate", "Let float8 overflow, and integers wrap"},
     .option = "saturate"},
    {.name = "padded_shape",
     .member = &Permutation::padded_shape,
     .flag = {FlagGroup::kStage, "--pad-to", "First extend the source to this shape"},
     .option = "pad_to"},
    {.name = "fill",
     .member = &Permutation::fill,
     .flag = {FlagGroup::kStage, "--fill", "The value of padding (default 0)"},
     .option = "fill"},
    {.name = "pages", .member = &Permutation::pages},
    {.name = "list_length",
     .member = &Permutation::list_length,
     .flag = {FlagGroup::kTensor, "--list", "One launch moves this many such tensors"}},
    {.name = "in_place",
     .member = &Permutation::in_place,
     .flag = {FlagGroup::kStage, "--in-place", "Permute each page within its own bytes"},
     .option = "in_place"},
    {.name = "bits",
     .member = &Permutation::bits,
     .flag = {FlagGroup::kStage, "--bits", "4 moves the nibbles that the last axis holds"},
     .option = "bits"},
    {.name = "beta",
     .member = &Permutation::beta,
     .flag = {FlagGroup::kStage, "--beta", "Add this many times what the destination holds"},
     .option = "beta"},
    {.name = "beta_imaginary",
     .member = &Permutation::beta_imaginary,
     .flag = {FlagGroup::kStage, "--beta-imaginary", "The imaginary part of --beta"}},
    {.name = "scale_imaginary",
     .member = &Permutation::scale_imaginary,
     .flag = {FlagGroup::kStage, "--scale-imaginary", "The imaginary part of --scale"}},
    {.name = "slots_per_page",
     .member = &Permutation::slots_per_page,
     .flag = {FlagGroup::kStage, "--slots-per-page",
              "--destination-pages count slots, with so many a page"},
     .option = "slots_per_page"},
    {.name = "max_blocks",
     .member = &Permutation::max_blocks,
     .flag = {FlagGroup::kStage, "--max-blocks", "Launch at most this many blocks"},
     .option = "max_blocks"},
    {.name = "truncates",
     .member = &Permutation::truncates,
     .flag = {FlagGroup::kStage, "--truncate", "Drop the fraction in a cast to an integer"},
     .option = "truncate"},
});

constexpr const auto& fields_of(const Operand&) { return kOperandFields; }
constexpr const auto& fields_of(const Pages&) { return kPagesFields; }
constexpr const auto& fields_of(const Permutation&) { return kRequestFields; }

// Calls visit(field, value) for each field of a Permutation, an Operand or Pages.
template <class Struct, class Visit>
void for_each_field(Struct& object, const Visit& visit) {
  for (const auto& field : fields_of(object))
    std::visit([&](auto member) { visit(field, object.*member); }, field.member);
}

}  // namespace permuted
