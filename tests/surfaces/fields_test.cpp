// Every field of a request, and every operand, must be on every surface.
#include <gmock/gmock.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "cli/flags/request_flags.hpp"
#include "cli/formats/cases.hpp"
#include "client/api/c_structs.hpp"
#include "core/request/quantization_fields.hpp"
#include "proto/wire/launch.hpp"
#include "proto/wire/problem.hpp"
#include "tests/support/system.hpp"
#include "tests/surfaces/members.hpp"

namespace permuted {
namespace {

using Names = std::set<std::string>;

template <class Rows>
Names names_in(const Rows& rows) {
  Names names;
  for (const auto& row : rows) names.emplace(row.name);
  return names;
}

Names names_in(const google::protobuf::Descriptor* type) {
  Names names;
  for (int i = 0; i < type->field_count(); ++i) names.emplace(type->field(i)->name());
  return names;
}

TEST(Fields, TheListHasEachMemberOfThePublicStructs) {
  EXPECT_EQ(test::count_members<Permutation>(), kRequestFields.size());
  EXPECT_EQ(test::count_members<Operand>(), kOperandFields.size());
  EXPECT_EQ(test::count_members<Pages>(), kPagesFields.size());
  EXPECT_EQ(test::count_members<Evaluation>(), kEvaluationFields.size());
  EXPECT_EQ(test::count_members<Evaluation::Input>(), kInputFields.size());
  EXPECT_EQ(test::count_members<Quantization>(), kQuantizationFields.size());
  EXPECT_EQ(test::count_members<QuantizedPointers>() + 1, kPartIds.size());
  // A side has a pointer and a list.
  EXPECT_EQ(test::count_members<Pointers>(), kOperands.size() + kSideRows.size());
}

TEST(Fields, TheSchemaHasTheSame) {
  EXPECT_EQ(names_in(v1::Problem::descriptor()), names_in(kRequestFields));
  EXPECT_EQ(names_in(v1::Problem::Operand::descriptor()), names_in(kOperandFields));
  EXPECT_EQ(names_in(v1::Problem::Pages::descriptor()), names_in(kPagesFields));
  EXPECT_EQ(names_in(v1::Evaluation::descriptor()), names_in(kEvaluationFields));
  EXPECT_EQ(names_in(v1::Evaluation::Input::descriptor()), names_in(kInputFields));
  EXPECT_EQ(names_in(v1::Quantization::descriptor()), names_in(kQuantizationFields));
}

TEST(Operands, TheSchemaHasEach) {
  const Names inline_data = names_in(v1::ExecuteRequest::Inline::descriptor());
  EXPECT_THAT(names_in(v1::ExecuteRequest::Ipc::descriptor()),
              testing::IsSupersetOf(names_in(kOperands)));
  for (const OperandRow& row : kOperands) {
    const std::string name(row.name);
    EXPECT_TRUE(inline_data.contains(name)) << name;
    Launch launch;
    launch.add_pointer(row.id);
    EXPECT_EQ(v1::Launch::Argument::Pointer_Name(to_wire(launch).arguments(0).pointer()),
              "POINTER_" + boost::to_upper_copy(name));
  }
}

TEST(Operands, TheCStructHasEach) {
  std::array<char, kOperandCount> memory{};
  const permuted_pointers given{.struct_size = sizeof given,
                                .destination = &memory[kDestination],
                                .source = &memory[kSource],
                                .scale = &memory[kScale],
                                .bias = &memory[kBias],
                                .source_pages = &memory[kSourcePages],
                                .destination_pages = &memory[kDestinationPages]};
  const Addresses addresses = from_c(&given);
  for (const OperandRow& row : kOperands) EXPECT_EQ(addresses[row.id], &memory[row.id]) << row.name;
}

// One request, as each surface spells it. No one request can use every field.
struct Spellings {
  Permutation cpp;
  permuted_permutation c;
  std::string case_line;
  std::string flags;
};

constexpr std::array<Int, 2> kShape{4, 6};
constexpr std::array<Int, 2> kSwapped{1, 0};
constexpr std::array<Int, 2> kKept{0, 1};
constexpr std::array<Int, 2> kPitched{8, 1};
constexpr std::array<Int, 2> kPadded{5, 6};
constexpr double kOneHalf = 0.5;
constexpr permuted_operand kNumber{.value = &kOneHalf};
constexpr permuted_operand kVector{.dtype = "f32", .rank = 1, .shape = &kShape[1]};
constexpr permuted_size kSize{"c", 3};
constexpr permuted_pages kPages{.count = 2, .source_index_dtype = "int32"};

constexpr permuted_pages kSlots{.count = 4, .destination_index_dtype = "int32"};

const std::vector<Spellings> kSpellings{
    {{.dtype = "u8",
      .shape = {4, 6},
      .axes = {1, 0},
      .source_strides = {8, 1},
      .destination_strides = {8, 1},
      .source_alignment = 4,
      .destination_alignment = 8,
      .list_length = 3},
     {.dtype = "u8",
      .rank = 2,
      .shape = kShape.data(),
      .axes = kSwapped.data(),
      .source_strides = kPitched.data(),
      .destination_strides = kPitched.data(),
      .source_alignment = 4,
      .destination_alignment = 8,
      .list_length = 3},
     R"({"dtype": "u8", "shape": [4, 6], "axes": [1, 0], "source_strides": [8, 1], )"
     R"("destination_strides": [8, 1], "source_alignment": 4, "destination_alignment": 8, )"
     R"("list_length": 3})",
     "--dtype u8 --shape 4,6 --axes 1,0 --strides 8,1 --destination-strides 8,1 --alignment 4 "
     "--destination-alignment 8 --list 3"},
    {{.dtype = "f32",
      .shape = {4, 6},
      .pattern = "a (b c) -> c b a",
      .sizes = {{"c", 3}},
      .destination_dtype = "i8",
      .scale = {.value = 0.5},
      .bias = {.dtype = "f32", .shape = {6}},
      .saturates = false,
      .padded_shape = {5, 6},
      .fill = 7,
      .truncates = true},
     {.dtype = "f32",
      .rank = 2,
      .shape = kShape.data(),
      .pattern = "a (b c) -> c b a",
      .sizes = &kSize,
      .size_count = 1,
      .destination_dtype = "i8",
      .scale = &kNumber,
      .bias = &kVector,
      .overflows = 1,
      .padded_shape = kPadded.data(),
      .fill = 7,
      .truncates = 1},
     R"({"dtype": "f32", "shape": [4, 6], "pattern": "a (b c) -> c b a", "sizes": {"c": 3}, )"
     R"("destination_dtype": "i8", "scale": 0.5, "bias": {"dtype": "f32", "shape": [6]}, )"
     R"("saturates": false, "padded_shape": [5, 6], "fill": 7, "truncates": true})",
     "--dtype f32 --shape 4,6 --pattern 'a (b c) -> c b a' --size c=3 --to i8 --scale 0.5 --bias "
     "f32:6 --no-saturate --pad-to 5,6 --fill 7 --truncate"},
    {{.dtype = "c64",
      .shape = {4, 6},
      .axes = {0, 1},
      .conjugates = true,
      .pages = Pages{.count = 2, .source_index_dtype = "int32"},
      .in_place = true},
     {.dtype = "c64",
      .rank = 2,
      .shape = kShape.data(),
      .axes = kKept.data(),
      .conjugates = 1,
      .pages = &kPages,
      .in_place = 1},
     R"({"dtype": "c64", "shape": [4, 6], "axes": [0, 1], "conjugates": true, )"
     R"("pages": {"count": 2, "source_index_dtype": "int32"}, "in_place": true})",
     "--dtype c64 --shape 4,6 --axes 0,1 --conjugate --pages int32:2 --in-place"},
    {{.dtype = "u8", .source_layout = "8:2", .destination_layout = "8:3"},
     {.dtype = "u8", .source_layout = "8:2", .destination_layout = "8:3"},
     R"({"dtype": "u8", "source_layout": "8:2", "destination_layout": "8:3"})",
     "--dtype u8 --layout 8:2 --destination-layout 8:3"},
    {{.dtype = "u8", .shape = {4, 6}, .bits = 4},
     {.dtype = "u8", .rank = 2, .shape = kShape.data(), .bits = 4},
     R"({"dtype": "u8", "shape": [4, 6], "bits": 4})",
     "--dtype u8 --shape 4,6 --bits 4"},
    {{.dtype = "c64",
      .shape = {4, 6},
      .axes = {0, 1},
      .scale = {.value = 0.5},
      .pages = Pages{.count = 4, .destination_index_dtype = "int32"},
      .beta = 2,
      .beta_imaginary = 3,
      .scale_imaginary = 4,
      .slots_per_page = 5,
      .max_blocks = 6},
     {.dtype = "c64",
      .rank = 2,
      .shape = kShape.data(),
      .axes = kKept.data(),
      .scale = &kNumber,
      .pages = &kSlots,
      .beta = 2,
      .beta_imaginary = 3,
      .scale_imaginary = 4,
      .slots_per_page = 5,
      .max_blocks = 6},
     R"({"dtype": "c64", "shape": [4, 6], "axes": [0, 1], "scale": 0.5, "beta": 2, )"
     R"("pages": {"count": 4, "destination_index_dtype": "int32"}, "beta_imaginary": 3, )"
     R"("scale_imaginary": 4, "slots_per_page": 5, "max_blocks": 6})",
     "--dtype c64 --shape 4,6 --axes 0,1 --scale 0.5 --destination-pages int32:4 --beta 2 "
     "--beta-imaginary 3 --scale-imaginary 4 --slots-per-page 5 --max-blocks 6"},
};

Permutation from_flags(const std::string& flags) {
  CLI::App command;
  Permutation permutation;
  OperandFlags operands;
  add_field_flags(command, FlagGroup::kTensor, permutation);
  add_field_flags(command, FlagGroup::kOrder, permutation);
  add_stage_flags(command, permutation, operands);
  command.parse(flags);
  const GivenOperands described(operands, permutation);
  return permutation;
}

Permutation from_case_line(const std::string& line) {
  const test::TemporaryDirectory directory;
  test::write_file(directory / "cases.jsonl", line);
  return std::get<Permutation>(read_cases({directory / "cases.jsonl"}).at(0).request);
}

TEST(Fields, EachSurfaceCarriesEach) {
  Names used;
  for (Spellings each : kSpellings) {
    const v1::Problem message = to_wire(each.cpp);
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    v1::Problem::GetReflection()->ListFields(message, &fields);
    for (const auto* field : fields) used.emplace(field->name());

    each.c.struct_size = sizeof each.c;
    EXPECT_EQ(to_wire(from_wire(message)).DebugString(), message.DebugString());
    EXPECT_EQ(to_wire(from_c(&each.c)).DebugString(), message.DebugString());
    EXPECT_EQ(to_wire(from_case_line(each.case_line)).DebugString(), message.DebugString());
    EXPECT_EQ(to_wire(from_flags(each.flags)).DebugString(), message.DebugString());
  }
  EXPECT_EQ(used, names_in(kRequestFields)) << "a new field needs a place in kSpellings";
}

TEST(Fields, TheCStructAndTheSchemaCarryEachOfAQuantization) {
  // With no strides for its scales, a C struct is not checked, so this one may have all else.
  permuted_quantization given{sizeof given,
                              "nvfp4",
                              "f16",
                              2,
                              kShape.data(),
                              kPitched.data(),
                              1,
                              1,
                              "e5m2",
                              "plain",
                              1,
                              "up",
                              &kNumber,
                              &kVector,
                              kPitched.data(),
                              nullptr,
                              kPadded.data()};
  const Quantization all{"nvfp4", "f16",   {4, 6}, {8, 1}, false, true,
                         "e5m2",  "plain", true,   "up",   {0.5}, {.dtype = "f32", .shape = {6}},
                         {8, 1},  {},      {5, 6}};
  EXPECT_EQ(to_wire(from_c(&given)).DebugString(), to_wire(all).DebugString());
  EXPECT_EQ(to_wire(from_wire(to_wire(all))).DebugString(), to_wire(all).DebugString());

  given = {.struct_size = sizeof given,
           .recipe = "mxfp8",
           .dtype = "f16",
           .rank = 2,
           .shape = kShape.data(),
           .columns = 1,
           .scale_layout = kBlockedScales,
           .scales_strides = kPitched.data(),
           .scales_t_strides = kPadded.data()};
  EXPECT_THAT(from_wire(to_wire(from_c(&given))).scales_strides, testing::ElementsAre(8));
  EXPECT_THAT(from_wire(to_wire(from_c(&given))).scales_t_strides, testing::ElementsAre(5));
}

}  // namespace

}  // namespace permuted
