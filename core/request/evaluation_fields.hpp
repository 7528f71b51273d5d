// The fields of an Evaluation, as fields.hpp has those of a Permutation.
#pragma once

#include <permuted/evaluation.hpp>

#include "core/request/fields.hpp"
#include "core/request/operands.hpp"

namespace permuted {

using InputField = Field<Evaluation::Input, std::string, Integers, std::int64_t,
                         std::optional<double>, std::optional<std::int64_t>, std::optional<bool>>;

inline constexpr auto kInputFields = std::to_array<InputField>({
    {"name", &Evaluation::Input::name},
    {"dtype", &Evaluation::Input::dtype},
    {"shape", &Evaluation::Input::shape},
    {"strides", &Evaluation::Input::strides},
    {"alignment", &Evaluation::Input::alignment},
    {"value", &Evaluation::Input::value},
    {"imaginary", &Evaluation::Input::imaginary},
    {"integer", &Evaluation::Input::integer},
    {"boolean", &Evaluation::Input::boolean},
});

using EvaluationField =
    Field<Evaluation, std::string, std::vector<Evaluation::Input>, Integers, std::int64_t>;

inline constexpr auto kEvaluationFields = std::to_array<EvaluationField>({
    {"expression", &Evaluation::expression},
    {"inputs", &Evaluation::inputs},
    {"destination_dtype", &Evaluation::destination_dtype},
    {"shape", &Evaluation::shape},
    {"destination_strides", &Evaluation::destination_strides},
    {"destination_alignment", &Evaluation::destination_alignment},
});

constexpr const auto& fields_of(const Evaluation::Input&) { return kInputFields; }
constexpr const auto& fields_of(const Evaluation&) { return kEvaluationFields; }

constexpr int kMaxArrays = 1 + kMaxFurtherInputs;

inline bool is_array(const Evaluation::Input& input) { return !input.dtype.empty(); }

// `index` counts only the inputs that are arrays.
constexpr OperandId operand_of_array(int index) { return index == 0 ? kSource : index + 1; }

// Calls visit(operand, input) for each input that is an array.
template <class AnEvaluation, class Visit>
void for_each_array(AnEvaluation& evaluation, const Visit& visit) {
  for (int index = 0; auto& input : evaluation.inputs) {
    if (is_array(input)) visit(operand_of_array(index++), input);
  }
}

}  // namespace permuted
