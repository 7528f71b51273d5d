#include "result_layouts.hpp"

#include <numeric>

namespace permuted::python {
namespace {

// 0, 1 or 2.
int order_of(Int a, Int b) { return (a >= b ? 1 : 0) + (a > b ? 1 : 0); }

void add_extents(const Ints& shape, std::string& pattern) {
  pattern += static_cast<char>(shape.size());
  for (const Int extent : shape) pattern += static_cast<char>(order_of(extent, 1));
}

void add_integers(const Ints& list, std::string& pattern) {
  pattern += static_cast<char>(list.size());
  pattern.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(Int));
}

// Where an axis starts within another, PyTorch's ways to sort them also go by the extents.
void add_view(const View& view, std::string& pattern) {
  pattern += static_cast<char>(view.type->code);
  add_extents(view.shape, pattern);
  bool is_tangled = false;
  for (std::size_t i = 0; i < view.shape.size(); ++i) {
    const Int stride = view.strides[i];
    pattern += static_cast<char>(order_of(stride, 1));
    for (std::size_t j = 0; j < view.shape.size(); ++j) {
      const Int end = saturating_product(view.strides[j], view.shape[j]);
      pattern += static_cast<char>(3 * order_of(stride, view.strides[j]) + order_of(stride, end));
      is_tangled |= i != j && view.shape[i] > 1 && stride >= view.strides[j] && stride < end;
    }
  }
  if (is_tangled) add_integers(view.shape, pattern);
}

Ints dense_in(const Ints& order, const Ints& shape) {
  Ints strides(shape.size());
  Int stride = 1;
  for (const Int axis : order) {
    strides[axis] = stride;
    stride *= std::max<Int>(shape[axis], 1);
  }
  return strides;
}

// An axis of extent 1 comes before the longer one whose stride it shares.
Ints order_in(const View& view) {
  Ints order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](Int axis) { return std::pair(view.strides[axis], view.shape[axis]); });
  return order;
}

}  // namespace

std::string pattern_of(const Call& call, const Outline& outline) {
  std::string pattern;
  pattern.reserve(128);
  pattern += static_cast<char>(call.form->index());
  add_extents(outline.shapes[0], pattern);
  add_integers(outline.traits, pattern);
  for (const Argument& argument : call.arguments) {
    const auto* number = std::get_if<Number>(&argument);
    pattern += number != nullptr && number->integer ? 'i' : static_cast<char>(argument.index());
  }
  for (const View* previous = nullptr; const View& view : call.arrays) {
    add_view(view, pattern);
    // Arrays that are all alike hand down their strides, those of extent 1 too.
    pattern += static_cast<char>(previous != nullptr && previous->shape == view.shape &&
                                 previous->strides == view.strides);
    previous = &view;
  }
  return pattern;
}

ResultLayouts::ResultLayouts(const Call& call, const Outline& outline,
                             const torch::Results& results) {
  for (std::size_t i = 0; i < outline.shapes.size(); ++i) {
    const std::optional<View> made = torch::view_of(results.at(i), false);
    if (!made || made->type == nullptr || made->shape != outline.shapes[i]) return;
    const auto model = std::ranges::find_if(call.arrays, [&](const View& view) {
      return view.shape == made->shape && view.strides == made->strides;
    });
    if (const Ints order = order_in(*made); dense_in(order, made->shape) == made->strides) {
      rules_.emplace_back(made->type, order);
    } else if (model != call.arrays.end() && made->span_bytes() == bytes_of(*made)) {
      rules_.emplace_back(made->type, static_cast<std::size_t>(model - call.arrays.begin()));
    }
  }
}

Views ResultLayouts::results_for(const Call& call, const Outline& outline) const {
  Views results;
  if (rules_.size() != outline.shapes.size()) return results;
  for (std::size_t i = 0; const auto& [type, rule] : rules_) {
    const Ints& shape = outline.shapes[i++];
    const auto* order = std::get_if<Ints>(&rule);
    results.push_back({type, call.device(), shape,
                       order != nullptr ? dense_in(*order, shape)
                                        : call.arrays[std::get<std::size_t>(rule)].strides});
  }
  return results;
}

}  // namespace permuted::python
