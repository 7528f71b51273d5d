#include "glances.hpp"

#include <boost/container/static_vector.hpp>

namespace permuted::python {
namespace {

using torch::Tensor;

// An expanded view can have any count of elements.
constexpr Int kMostElements = Int{1} << 44;

Glance by_size(Int bytes, Int min_bytes) {
  return {bytes == 0 || bytes < min_bytes ? Outcome::kSmall : Outcome::kTaken, bytes};
}

Int bytes_in(const Tensor& tensor) {
  const Int elements = std::min(torch::elements_in(tensor), kMostElements);
  return elements == 0 ? 0 : elements * torch::element_bytes_of(tensor);
}

// The tensors of an element-wise call, without the numbers among them.
struct Operands {
  boost::container::static_vector<const Tensor*, 4> tensors;
  Int bytes = 0;  // Of the shape that they broadcast to, in the widest of their types.

  explicit Operands(torch::Raws raws) {
    constexpr std::size_t kAxes = 8;  // Further ones are counted as if they were the same axis.
    std::array<Int, kAxes> extents{1, 1, 1, 1, 1, 1, 1, 1};
    Int width = 1;
    for (const torch::Raw& raw : raws) {
      const auto* const* tensor = std::get_if<const Tensor*>(&raw);
      if (tensor == nullptr) continue;
      if (torch::elements_in(**tensor) == 0) return;
      const std::span<const Int> shape = torch::shape_of(**tensor);
      if (!shape.empty() || torch::device_of(**tensor) != torch::kHost) tensors.push_back(*tensor);
      if (!shape.empty()) width = std::max(width, torch::element_bytes_of(**tensor));
      for (std::size_t i = 0; i < shape.size(); ++i) {
        Int& extent = extents[std::min(i, kAxes - 1)];
        extent = std::max(extent, shape[shape.size() - 1 - i]);
      }
    }
    bytes = std::min(saturating_product(extents), kMostElements) * width;
  }

  [[nodiscard]] bool are_dense_alike() const {
    if (tensors.empty()) return true;
    const std::span<const Int> shape = torch::shape_of(*tensors.back());
    const std::span<const Int> strides = torch::strides_of(*tensors.back());
    Int last = 0;
    for (std::size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
    const Int elements = torch::elements_in(*tensors.back());
    return last + 1 == elements && std::ranges::all_of(tensors, [&](const Tensor* tensor) {
             return tensor == tensors.back() ||
                    (torch::elements_in(*tensor) == elements && lies_as(*tensor, shape, strides));
           });
  }

  // Leaving out those of one type, if that is given.
  [[nodiscard]] bool have_one_type(std::int32_t excepted = -1) const {
    std::int32_t common = -1;
    for (const Tensor* tensor : tensors) {
      const std::int32_t code = torch::type_code_of(*tensor);
      if (code == excepted) continue;
      if (common != -1 && code != common) return false;
      common = code;
    }
    return true;
  }

 private:
  static bool lies_as(const Tensor& tensor, std::span<const Int> shape,
                      std::span<const Int> strides) {
    const std::span<const Int> own = torch::strides_of(tensor);
    for (std::size_t i = 1; i <= std::min(own.size(), shape.size()); ++i) {
      if (shape[shape.size() - i] > 1 && own[own.size() - i] != strides[shape.size() - i])
        return false;
    }
    return true;
  }
};

template <class IsOfFastTypes>
Glance glance_at_operands(torch::Raws raws, Int min_bytes, const IsOfFastTypes& is_of_fast_types) {
  const Operands operands(raws);
  const Glance glance = by_size(operands.bytes, min_bytes);
  if (glance.outcome == Outcome::kTaken && min_bytes > 0 && is_of_fast_types(operands) &&
      operands.are_dense_alike())
    return {Outcome::kAlreadyFast, glance.bytes};
  return glance;
}

// Whether the tensor is dense, and each of its runs from this axis inwards is of whole 16 bytes.
bool is_joined_fast(const Tensor& tensor, Int axis, bool has_channels_last) {
  const std::span<const Int> shape = torch::shape_of(tensor);
  const std::span<const Int> strides = torch::strides_of(tensor);
  const Int rank = std::ssize(shape);
  Int stride = 1;
  for (Int place = rank; place-- > 0;) {
    const Int own = !has_channels_last || place == 0 ? place : place % (rank - 1) + 1;
    if (shape[own] > 1 && strides[own] != stride) return false;
    stride *= shape[own];
    if ((own == axis || own == axis + rank) && stride * torch::element_bytes_of(tensor) % 16 != 0)
      return false;
  }
  return !has_channels_last || rank == 4 || rank == 5;
}

}  // namespace

// PyTorch joins dense tensors in one launch, with wide accesses where their runs allow that.
Glance glance_at_cat(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  const auto tensors = std::get<const torch::TensorList*>(raws[0])->tensors();
  Int bytes = 0;
  for (const Tensor& tensor : tensors) bytes = std::min(bytes + bytes_in(tensor), kMostElements);
  const Glance glance = by_size(bytes, min_bytes);
  const auto are_joined_fast = [&](bool has_channels_last) {
    return std::ranges::all_of(tensors, [&](const Tensor& tensor) {
      return torch::elements_in(tensor) == 0 ||
             is_joined_fast(tensor, std::get<Int>(raws[1]), has_channels_last);
    });
  };
  const bool is_fast = glance.outcome == Outcome::kTaken && min_bytes > 0 &&
                       (are_joined_fast(false) || are_joined_fast(true));
  return {is_fast ? Outcome::kAlreadyFast : glance.outcome, bytes};
}

Glance glance_at_input(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  return by_size(bytes_in(*std::get<const Tensor*>(raws[0])), min_bytes);
}

Glance glance_at_upsampling(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  const Tensor& input = *std::get<const Tensor*>(raws[0]);
  const std::span<const Int> sizes = std::get<torch::IntArray>(raws[1]).values();
  const std::span<const Int> shape = torch::shape_of(input);
  if (shape.size() != sizes.size() + 2 || sizes.empty() || std::ranges::min(sizes) < 1)
    return {Outcome::kIrregular, 0};
  const Int elements =
      saturating_product(saturating_product(shape.first(2)), saturating_product(sizes));
  return by_size(std::min(elements, kMostElements) * torch::element_bytes_of(input), min_bytes);
}

Glance glance_at_arithmetic(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  return glance_at_operands(raws, min_bytes,
                            [](const Operands& operands) { return operands.have_one_type(); });
}

Glance glance_at_selection(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  return glance_at_operands(raws, min_bytes, [](const Operands& operands) {
    return operands.have_one_type(torch::type_named("bool").code);
  });
}

Glance glance_at_masked_fill(const Form& form, torch::Raws raws, Int min_bytes) {
  return form.writes == Writes::kSelf ? glance_at_selection(form, raws, min_bytes)
                                      : by_size(Operands(raws).bytes, min_bytes);
}

Glance glance_at_copy(const Form& /*form*/, torch::Raws raws, Int min_bytes) {
  const Tensor& destination = *std::get<const Tensor*>(raws[0]);
  const Tensor& source = *std::get<const Tensor*>(raws[1]);
  const Glance glance = by_size(bytes_in(destination), min_bytes);
  if (glance.outcome != Outcome::kTaken) return glance;
  // Several threads must start, and each needs a slot of 1 MiB to fill.
  constexpr Int kLeastTransfer = 4;
  if (torch::device_of(source) != torch::device_of(destination))
    return by_size(glance.bytes, saturating_product(kLeastTransfer, min_bytes));
  const auto is_of_fast_types = [&](const Operands& operands) {
    return operands.have_one_type() ||
           torch::type_code_of(source) == torch::type_named("float32").code;
  };
  const bool is_fast =
      glance_at_operands(raws, min_bytes, is_of_fast_types).outcome == Outcome::kAlreadyFast;
  return {is_fast ? Outcome::kAlreadyFast : Outcome::kTaken, glance.bytes};
}

}  // namespace permuted::python
