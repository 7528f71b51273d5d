#include "tests/support/cases/staged.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "tests/support/cases/numbers.hpp"

namespace permuted::test {
namespace {

// Shapes of these sizes hold telling numbers. The first reaches every tie between two floats.
constexpr Int kTellingValues = 65536;
constexpr Int kFewTellingValues = 8192;

Int bytes_of(const std::string& dtype) { return dtype.empty() ? 1 : parse_dtype(dtype).bytes; }

std::string part_of(const std::string& dtype) {
  return dtype.starts_with("complex") ? fmt::format("float{}", 4 * bytes_of(dtype)) : dtype;
}

Operand random_operand(Random& random, const std::vector<Int>& shape) {
  if (random.one_in(3)) return {};
  if (random.one_in(3)) return {.value = static_cast<double>(random.between(-300, 300)) / 77};
  Operand operand{.dtype = random.pick(
                      {"float32", "float32", "float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e8m0fnu"})};
  for (Int axis = random.between(0, std::ssize(shape)); axis < std::ssize(shape); ++axis)
    operand.shape.push_back(random.one_in(2) ? 1 : shape[axis]);
  return operand;
}

void add_conversion(Random& random, Permutation& permutation) {
  const auto any_type = [&] {
    return kNumberTypes[random.between(0, std::ssize(kNumberTypes) - 1)];
  };
  if (permutation.dtype.starts_with("complex")) {
    permutation.destination_dtype = random.pick({"complex32", "complex64", "complex128"});
    permutation.conjugates = random.one_in(2);
    return;
  }
  permutation.dtype = any_type();
  permutation.destination_dtype = any_type();
  permutation.saturates = !random.one_in(4);
  permutation.scale = random_operand(random, permutation.shape);
  permutation.bias = random_operand(random, permutation.shape);
}

void add_padding(Random& random, Permutation& permutation) {
  permutation.padded_shape = permutation.shape;
  permutation.destination_strides.clear();
  permutation.fill = static_cast<double>(random.between(0, 1));
  for (Int count = random.between(1, 3); count > 0; --count) {
    const Int axis = random.between(0, std::ssize(permutation.shape) - 1);
    if (permutation.pages && axis == permutation.pages->axis) continue;
    permutation.padded_shape[axis] = round_up(permutation.shape[axis] + 1, random.pick({1, 4, 16}));
  }
}

void add_pages(Random& random, Permutation& permutation) {
  Pages& pages = permutation.pages.emplace(
      Pages{.axis = random.between(0, std::ssize(permutation.shape) - 1)});
  const Int extent = pages.count = permutation.shape[pages.axis];
  const Int sides = random.between(1, 3);
  permutation.destination_strides.clear();
  if ((sides & 1) != 0) pages.source_index_dtype = random.pick({"int32", "int64"});
  if ((sides & 1) != 0) pages.count = random.between(1, std::min<Int>(extent + 2, 40));
  if ((sides & 2) != 0) pages.destination_index_dtype = random.pick({"int32", "int64"});
  if ((sides & 2) != 0 && random.one_in(2))
    pages.destination_extent = random.between(1, extent + 2);
}

Permutation random_in_place(Random& random, Int max_bytes) {
  Permutation permutation = random_permutation(random, std::min<Int>(max_bytes, 30'000) / 4);
  permutation.source_strides = permutation.destination_strides = {};
  permutation.destination_alignment = permutation.source_alignment;
  permutation.shape.insert(permutation.shape.begin(), random.between(1, 9));
  for (Int& axis : permutation.axes) ++axis;
  permutation.axes.insert(permutation.axes.begin(), 0);
  permutation.in_place = true;
  if (random.one_in(2))
    permutation.pages = Pages{.count = random.between(1, 6), .source_index_dtype = "int32"};
  if (permutation.dtype == "float16") permutation.destination_dtype = "bfloat16";
  return permutation;
}

Permutation random_blocked(Random& random) {
  Permutation permutation{
      .dtype = "uint8",
      .shape = {random.between(1, 3), random.pick<Int>({1, 2, 32, 100, 128, 200, 257}),
                random.pick<Int>({1, 2, 3, 4, 7, 8, 30, 64})}};
  (random.one_in(2) ? permutation.source_layout : permutation.destination_layout) = kBlockedScales;
  if (random.one_in(4)) permutation.destination_dtype = "float16";
  return permutation;
}

Int blocked_offset(const std::vector<Int>& shape, const std::vector<Int>& index) {
  const Int across = ceil_div(shape[2], 4);
  const Int m = index[1];
  const Int c = index[2];
  return (index[0] * ceil_div(shape[1], 128) * across + m / 128 * across + c / 4) * 512 +
         m % 32 * 16 + m % 128 / 32 * 4 + c % 4;
}

}  // namespace

Permutation random_staged_permutation(Random& random, Int max_bytes) {
  Permutation permutation = random.one_in(6)   ? random_blocked(random)
                            : random.one_in(5) ? random_in_place(random, max_bytes)
                                               : random_permutation(random, max_bytes / 2);
  if (!permutation.axes.empty() && !permutation.in_place) {
    if (!random.one_in(3)) add_conversion(random, permutation);
    if (random.one_in(3)) add_pages(random, permutation);
    if (random.one_in(3)) add_padding(random, permutation);
    if (permutation.source_alignment != 0)
      permutation.source_alignment = bytes_of(permutation.dtype);
    if (permutation.destination_alignment != 0) permutation.destination_alignment = 16;
  }
  if (random.one_in(6)) permutation.list_length = random.between(1, 3);
  return permutation;
}

PlannedCase random_staged_case(Random& random, const Architecture& architecture) {
  return with_any_plan(random,
                       random_staged_permutation(random, random.pick({2'000, 20'000, 50'000})),
                       architecture);
}

std::vector<Permutation> every_cast() {
  std::vector<Permutation> casts;
  for (const std::string& from : kNumberTypes) {
    for (const std::string& to : kNumberTypes) {
      const bool needs_all = from.ends_with("float16") ||
                             (from.starts_with("float") && bytes_of(from) > 2 && bytes_of(to) <= 2 && to.find("float") != std::string::npos);
casts.push_back({.dtype = from,
                       .shape = {needs_all ? kTellingValues : kFewTellingValues},
                       .axes = {0},
                       .destination_dtype = to});
      if (to.starts_with("float8") || to.find("int") != std::string::npos)
        casts.emplace_back(casts.back()).saturates = false;
}
  }
  return casts;
}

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
  for (const Int axis : given_.axes) result_.push_back(pool[axis]);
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
  operands_ = {add(given_.scale.shape, {}, given_.scale.dtype),
               add(given_.bias.shape, {}, given_.bias.dtype),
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

void Arena::convert(const std::vector<Int>& index, const std::byte* from, std::byte* to) const {
  const Operand& scale = given_.scale;
  const Operand& bias = given_.bias;
  const bool computes = scale.value || bias.value || !scale.dtype.empty() || !bias.dtype.empty();
  if (!computes && !given_.conjugates && to_ == given_.dtype)
    return void(std::memcpy(to, from, bytes_of(to_)));
  const bool is_double = std::ranges::any_of(
      std::array{&given_.dtype, &to_, &scale.dtype, &bias.dtype},
      [](const std::string* type) { return *type != "float32" && bytes_of(*type) >= 4; });
  for (int part = 0; part < (to_.starts_with("complex") ? 2 : 1); ++part) {
    Number value =
        read_number(part_of(given_.dtype), from + (part == 0 ? 0 : bytes_of(given_.dtype) / 2));
    const double a = factor(scale, operands_[0], index, 1);
    const double b = factor(bias, operands_[1], index, -0.0);
    if (computes)
      value = is_double ? std::fma(static_cast<double>(value), a, b)
                        : std::fmaf(static_cast<float>(value), static_cast<float>(a),
                                    static_cast<float>(b));
    // Unlike a float, an integer wraps however large it is.
    if (!computes && !given_.saturates && given_.dtype.ends_with("int64") && to_.find("int") != std::string::npos)
      value = std::fmod(value, std::ldexp(Number{1}, static_cast<int>(8 * bytes_of(to_))));
    write_number(part_of(to_), part == 1 && given_.conjugates ? -value : value, given_.saturates,
                 to + (part == 0 ? 0 : bytes_of(to_) / 2));
  }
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
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const Int position = target[given_.axes.empty() ? axis : given_.axes[axis]];
    if (position >= result_[axis]) return;
    from += index[axis] * sources_[tensor].strides[axis];
    to += position * destinations_[tensor].strides[axis];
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
