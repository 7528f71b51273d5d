// PyTorch's element-wise operators as Evaluations with the same bits.
#pragma once

#include "operator.hpp"

namespace permuted::python {

// The one result has the shape that all tensors broadcast to.
std::optional<Outline> outline_of_broadcast(const Call& call);

// The number as PyTorch's kernels for this type hold it. Nothing for one that they might refuse.
std::optional<Number> as_number_of(const ElementType& type, const Number& number);

// In a formula, A stands for the call's first argument, B for its second, and so on.
class Formula {
 public:
  // The argument `mask`, if there is one, must be boolean and has no say in the type.
  explicit Formula(const Call& call, std::optional<std::size_t> mask = std::nullopt);

  // The type that PyTorch promotes the tensors to. Null unless we compute in it.
  [[nodiscard]] const ElementType* type() const { return type_; }

  void replace(std::size_t argument, const Number& number) { arguments_[argument] = number; }

  // Each tensor is first rounded to type(), and so is the result.
  [[nodiscard]] Pieces pieces(std::string_view formula, const View& result) const;

 private:
  const Call& call_;
  decltype(Call::arguments) arguments_;
  std::optional<std::size_t> mask_;
  const ElementType* type_ = nullptr;
};

// These build an Evaluation's piece. `tensor` is as in Piece::Place.
Piece piece_for(std::string expression, const View& result, std::size_t tensor);
void add_array(Piece& piece, char name, const View& view, std::size_t tensor);
void add_number(Piece& piece, char name, const Number& number);

// A number of the same kind, whose value shows how it is rounded. But 1 stays, as formulas test it.
Number sample_number(const Number& real, const ElementType& type, std::size_t index);

// Dense and strided, with several numbers.
Samples samples_of_elements(const Call& real, const Views& results);
// The same, and then in float32: 16-bit results hide all but one in 65,536 of the last bits.
Samples samples_of_arithmetic(const Call& real, const Views& results);
// The sample with float32 in place of each narrower float. Nothing if it has none.
std::optional<Sample> widened(Sample sample);

}  // namespace permuted::python
