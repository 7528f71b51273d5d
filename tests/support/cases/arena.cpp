#include "tests/support/cases/arena.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

namespace permuted::test {
namespace {

std::string part_of(const std::string& dtype) {
  return dtype.starts_with("complex") ? fmt::format("float{}", 4 * bytes_of(dtype)) : dtype;
}

Int blocked_offset(const std::vector<Int>& shape, const std::vector<Int>& index) {
  const Int across = ceil_div(shape[2], 4);
  const Int m = index[1];
  const Int c = index[2];
  return (index[0] * ceil_div(shape[1], 128) * across + m / 128 * across + c / 4) * 512 +
         m % 32 * 16 + m % 128 / 32 * 4 + c % 4;
}

// a * b + c, as docs/recipes.md states it.
template <class Real>
Parts multiply_add(Parts a, Parts b, Parts c, bool is_complex) {
  const auto fused = [](Number x, Number y, Number z) -> Number {
    return std::fma(static_cast<Real>(x), static_cast<Real>(y), static_cast<Real>(z));
  };
  if (is_complex) c = {fused(-a[1], b[1], c[0]), fused(a[1], b[0], c[1])};
  return {fused(a[0], b[0], c[0]), fused(a[0], b[1], c[1])};
}

Parts read_parts(const std::string& dtype, const std::byte* at) {
  const std::string part = part_of(dtype);
  return {read_number(part, at), part == dtype ? 0 : read_number(part, at + bytes_of(part))};
}

}  // namespace

Arena::Arena(const Permutation& permutation)
    : given_(permutation),
      to_(given_.destination_dtype.empty() ? given_.dtype : given_.destination_dtype),
      logical_(given_.padded_shape.empty() ? given_.shape : given_.padded_shape) {
  std::vector<Int> stored = given_.shape;
  std::vector<Int> pool = logical_;
  if (const std::optional<Pages>& pages = given_.pages) {
    logical_[pages->axis] = pages->count;
    const bool has_pool = given_.in_place || !pages->destination_index_dtype.empty();
    pool[pages->axis] =
        has_pool ? pages->destination_extent.value_or(pool[pages->axis]) : pages->count;
  }
  for (const Int axis : given_.axes) {
    result_.push_back(pool[axis]);
    if (given_.slots_per_page > 0 && axis == given_.pages->axis)
      result_.push_back(given_.slots_per_page);
  }
  if (given_.axes.empty()) {
    const std::vector<Int> blocked{stored[0], round_up(stored[1], 128), round_up(stored[2], 4)};
    result_ = logical_ = given_.source_layout.empty() ? blocked : stored;
    if (!given_.source_layout.empty()) stored = blocked;
  }
  const Int tensors = std::max<Int>(given_.list_length, 1);
  for (Int i = 0; i < tensors; ++i)
    sources_.push_back(add(stored, given_.source_strides, given_.dtype, given_.source_alignment));
  for (Int i = 0; i < tensors; ++i) {
    Place& place = destinations_.emplace_back(
        add(result_, given_.destination_strides, to_, given_.destination_alignment));
    if (given_.in_place)
      place = {sources_[i].origin, sources_[i].low, sources_[i].high, place.strides};
  }
  const Pages pages = given_.pages.value_or(Pages{});
  operands_ = {
      add(given_.scale.shape, given_.scale.strides, given_.scale.dtype, given_.scale.alignment),
      add(given_.bias.shape, given_.bias.strides, given_.bias.dtype, given_.bias.alignment),
      add({pages.count + 1}, {}, pages.source_index_dtype),
      add({pages.count + 1}, {}, pages.destination_index_dtype)};
  storage_.resize(end_ + 2 * kFullAlignment);
  skip_ = (0 - reinterpret_cast<std::uintptr_t>(storage_.data())) % kFullAlignment;
  Random random(1);
  random.fill(memory());
  fill_operands(random);
  expected_.assign(memory().begin(), memory().end());
  std::vector<Int> index(logical_.size());
  for (Int flat = 0, count = saturating_product(logical_); flat < count * tensors; ++flat) {
    for (Int axis = 0, rest = flat; axis < std::ssize(index); rest /= logical_[axis++])
      index[axis] = rest % logical_[axis];
    expect_element(flat / count, index);
  }
}

Arena::Place Arena::add(const std::vector<Int>& shape, const std::vector<Int>& strides,
                        const std::string& dtype, Int alignment) {
  Place place{.high = bytes_of(dtype), .strides = std::vector<Int>(shape.size())};
  for (Int axis = std::ssize(shape) - 1, dense = 1; axis >= 0; dense *= shape[axis--]) {
    const Int stride = place.strides[axis] =
        (strides.empty() ? dense : strides[axis]) * bytes_of(dtype);
    (stride < 0 ? place.low : place.high) += stride * (shape[axis] - 1);
  }
  place.origin = round_up(end_ + 64 - place.low, kFullAlignment) + alignment % kFullAlignment;
  place.low += place.origin;
  end_ = place.high += place.origin;
  return place;
}

void Arena::fill_operands(Random& random) {
  if (given_.shape == std::vector<Int>{kTellingValues} ||
      given_.shape == std::vector<Int>{kFewTellingValues}) {
    for (int i = 0; i < given_.shape[0]; ++i)
      write_telling_number(given_.dtype, i, &sources()[i * bytes_of(given_.dtype)]);
  }
  for (const auto& [operand, place] :
       {std::pair{given_.scale, operands_[0]}, {given_.bias, operands_[1]}}) {
    for (Int at = place.low; !operand.dtype.empty() && at < place.high;
         at += bytes_of(operand.dtype))
      write_number(operand.dtype, static_cast<double>(random.between(-999, 999)) / 333, true,
                   &memory()[at]);
  }
  // Distinct indices, some of which are negative or too large.
  for (const Place& place : {operands_[2], operands_[3]}) {
    if (!given_.pages) break;
    const Int count = given_.pages->count;
    const std::vector<Int> order =
        random.permutation(std::max(count, given_.shape[given_.pages->axis]) + 2);
    for (Int i = 0; i < count; ++i) {
      const Int index = order[i] == 0 && place.strides[0] == 8 ? Int{1} << 32 : order[i] - 1;
      std::memcpy(&memory()[place.origin + i * place.strides[0]], &index, place.strides[0]);
    }
  }
}

Int Arena::page_index(const Place& place, const std::string& dtype, Int position) const {
  if (dtype.empty()) return position;
  const std::byte* at = storage_.data() + skip_ + place.origin + position * place.strides[0];
  return dtype == "int32" ? *reinterpret_cast<const std::int32_t*>(at)
                          : *reinterpret_cast<const Int*>(at);
}

double Arena::factor(const Operand& operand, const Place& place, const std::vector<Int>& index,
                     double otherwise) const {
  if (operand.dtype.empty()) return operand.value.value_or(otherwise);
  Int at = place.origin;
  for (std::size_t i = 0; i < operand.shape.size(); ++i)
    at += index[index.size() - operand.shape.size() + i] % operand.shape[i] * place.strides[i];
  return static_cast<double>(read_number(operand.dtype, storage_.data() + skip_ + at));
}

Parts Arena::compute(const std::vector<Int>& index, Parts value, const std::byte* old) const {
  const bool is_double =
      std::ranges::any_of(std::array{&given_.dtype, &to_, &given_.scale.dtype, &given_.bias.dtype},
                          [](const std::string* type) {
                            return part_of(*type) != "float32" && bytes_of(part_of(*type)) >= 4;
                          });
  const auto step = is_double ? multiply_add<double> : multiply_add<float>;
  const bool is_complex = given_.scale_imaginary != 0 || given_.beta_imaginary != 0;
  const double bias = factor(given_.bias, operands_[1], index, -0.0);
  value = step({factor(given_.scale, operands_[0], index, 1), given_.scale_imaginary}, value,
               {bias, bias}, is_complex);
  if (given_.beta == 0 && given_.beta_imaginary == 0) return value;
  return step({given_.beta, given_.beta_imaginary}, read_parts(to_, old), value, is_complex);
}

// Beside an integer of 64 bits, whole numbers give an exact integer.
bool Arena::write_if_whole(const std::vector<Int>& index, Number value, std::byte* to) const {
  if (to_.find("int") == std::string::npos ||
      !(to_.ends_with("int64") || given_.dtype.ends_with("int64")))
    return false;
  const Number scale = factor(given_.scale, operands_[0], index, 1);
  const Number bias = factor(given_.bias, operands_[1], index, 0);
  const auto is_whole = [](Number x) { return std::abs(x) < 0x1p62 && x == std::trunc(x); };
  if (!is_whole(scale) || !is_whole(bias) || !is_whole(given_.beta) ||
      !(given_.dtype.ends_with("int64") || is_whole(value)))
    return false;
  const auto wide = [](Number x) { return static_cast<__int128>(x); };
  const __int128 sum =
      wide(value) * wide(scale) + wide(bias) + wide(given_.beta) * wide(read_number(to_, to));
  given_.saturates ? write_number(to_, static_cast<Number>(sum), true, to)
                   : void(std::memcpy(to, &sum, bytes_of(to_)));
  return true;
}

void Arena::convert(const std::vector<Int>& index, const std::byte* from, std::byte* to) const {
  const auto exists = [](const Operand& factor) { return factor.value || !factor.dtype.empty(); };
  const bool computes =
      exists(given_.scale) || exists(given_.bias) || given_.beta != 0 || given_.beta_imaginary != 0;
  if (!computes && !given_.conjugates && to_ == given_.dtype)
    return void(std::memcpy(to, from, bytes_of(to_)));
  Parts value = read_parts(given_.dtype, from);
  if (given_.conjugates) value[1] = -value[1];
  if (computes && write_if_whole(index, value[0], to)) return;
  if (computes) value = compute(index, value, to);
  if (given_.truncates && to_.find("int") != std::string::npos) value[0] = std::trunc(value[0]);
  // Unlike a float, an integer wraps however large it is.
  if (!computes && !given_.saturates && given_.dtype.ends_with("int64") &&
      to_.find("int") != std::string::npos)
    value[0] = std::fmod(value[0], std::ldexp(Number{1}, static_cast<int>(8 * bytes_of(to_))));
  write_number(part_of(to_), value[0], given_.saturates, to);
  if (part_of(to_) != to_)
    write_number(part_of(to_), value[1], given_.saturates, to + bytes_of(to_) / 2);
}

// From an index along the source's axes.
std::vector<Int> Arena::in_result(const std::vector<Int>& target) const {
  if (given_.axes.empty()) return target;
  std::vector<Int> index;
  for (const Int axis : given_.axes) {
    if (const Int slots = given_.slots_per_page; slots > 0 && axis == given_.pages->axis)
      index.insert(index.end(), {target[axis] / slots, target[axis] % slots});
    else
      index.push_back(target[axis]);
  }
  return index;
}

void Arena::expect_element(std::size_t tensor, std::vector<Int> index) {
  std::vector<Int> target = index;
  if (const std::optional<Pages>& pages = given_.pages) {
    Int& page = index[pages->axis];
    const Int written = page_index(operands_[3], pages->destination_index_dtype, page);
    page = page_index(operands_[2], pages->source_index_dtype, page);
    target[pages->axis] = given_.in_place ? page : written;
    if (page < 0 || page >= given_.shape[pages->axis] || target[pages->axis] < 0) return;
  }
  Int from = 0;
  Int to = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis)
    from += index[axis] * sources_[tensor].strides[axis];
  target = in_result(target);
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] >= result_[axis]) return;
    to += target[axis] * destinations_[tensor].strides[axis];
  }
  if (!given_.source_layout.empty()) from = blocked_offset(given_.shape, index);
  if (!given_.destination_layout.empty()) to = blocked_offset(given_.shape, index) * bytes_of(to_);
  std::byte* result = &expected_[destinations_[tensor].origin + to];
  if (std::ranges::equal(index, given_.shape, std::less()))
    return convert(index, &memory()[sources_[tensor].origin + from], result);
  std::memset(result, 0, bytes_of(to_));
  write_number(part_of(to_), given_.fill, true, result);
}

Pointers Arena::pointers(void* base) const {
  const auto at = [base](const Place& place) {
    return static_cast<std::byte*>(base) + place.origin;
  };
  Pointers all{at(destinations_[0]), at(sources_[0]),  at(operands_[0]),
               at(operands_[1]),     at(operands_[2]), at(operands_[3])};
  for (Int i = 0; i < given_.list_length; ++i) {
    all.destinations.push_back(at(destinations_[i]));
    all.sources.push_back(at(sources_[i]));
  }
  return all;
}

std::string Arena::mismatch() {
  const auto wrong = std::ranges::mismatch(memory(), expected_).in1;
  if (wrong == memory().end()) return "";
  return fmt::format("wrong byte {} from the destination pointer, with{}",
                     wrong - memory().begin() - destinations_[0].origin,
                     to_string(lower(given_).stages));
}

}  // namespace permuted::test
