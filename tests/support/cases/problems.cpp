#include "tests/support/cases/problems.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <numeric>

namespace permuted::test {
namespace {

constexpr Int kGuardBytes = 256;

std::vector<Int> random_shape(Random& random, Int max_elements) {
  const Int rank = random.pick<Int>({1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 11});
  const Int multiple = random.pick<Int>({1, 1, 1, 2, 8, 16});
  std::vector<Int> shape;
  Int left = max_elements;
  for (Int remaining = rank; remaining > 0; --remaining) {
    const auto fair =
        static_cast<Int>(std::pow(static_cast<double>(left), 1.0 / static_cast<double>(remaining)));
    Int extent = random.one_in(4) && remaining > 1 ? random.between(1, 7)
                                                   : random.between(fair / 2 + 1, fair * 3 / 2 + 1);
    if (extent > multiple) extent -= extent % multiple;
    shape.push_back(std::clamp<Int>(extent, 1, left));
    left /= shape.back();
  }
  std::vector<Int> shuffled;
  for (const Int axis : random.permutation(rank)) shuffled.push_back(shape[axis]);
  return shuffled;
}

// The strides of a slice of some larger dense array.
std::vector<Int> random_strides(Random& random, const std::vector<Int>& shape, bool may_broadcast) {
  std::vector<Int> strides(shape.size());
  Int stride = random.one_in(5) ? random.between(2, 5) : 1;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = random.one_in(6) ? -stride : stride;
    if (may_broadcast && random.one_in(8)) {
      strides[i] = 0;
      continue;
    }
    stride *= shape[i];
    if (random.one_in(3))
      stride = random.one_in(2) ? round_up(stride + 1, 16) : stride + random.between(1, 9);
  }
  return strides;
}

}  // namespace

Permutation random_gapped_permutation(Random& random) {
  const Int rank = random.between(2, 5);
  Permutation permutation{.dtype = random.pick({"uint8", "uint8", "float16", "float32", "float64"}),
                          .shape = std::vector<Int>(rank),
                          .axes = random.permutation(rank)};
  if (random.one_in(3)) std::ranges::sort(permutation.axes);
  permutation.source_strides.resize(rank);
  const Int longest = random.between(0, rank - 2);
  Int stride = random.pick({1, 1, 1, 2});
  for (Int i = rank; i-- > 0;) {
    permutation.shape[i] = i == longest ? random.between(20, 900) : random.between(2, 7);
    permutation.source_strides[i] = i == 0 && random.one_in(4) ? -stride : stride;
    stride = stride * permutation.shape[i] + random.pick({-1, 0, 1, 1, 2, 5});
  }
  permutation.source_alignment = random.pick({0, 8, 16});
  permutation.destination_alignment = random.pick({0, 8, 16});
  return permutation;
}

std::vector<Int> result_shape_of(const Permutation& permutation) {
  std::vector<Int> shape;
  for (const Int axis : permutation.axes) shape.push_back(permutation.shape[axis]);
  return shape;
}

std::vector<Int> Random::permutation(Int count) {
  std::vector<Int> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (Int i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

void Random::fill(std::span<std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t word = engine_();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

Permutation random_permutation(Random& random, Int max_bytes) {
  Permutation permutation;
  permutation.dtype = random.pick({"uint8", "float8_e5m2", "bool", "float16", "bfloat16", "float32",
                                   "int32", "float64", "complex64", "complex128"});
  const DType dtype = parse_dtype(permutation.dtype);
  permutation.shape = random_shape(random, max_bytes / dtype.bytes);
  permutation.axes = random.permutation(std::ssize(permutation.shape));
  if (random.one_in(3))
    permutation.source_strides = random_strides(random, permutation.shape, true);
  if (random.one_in(4))
    permutation.destination_strides = random_strides(random, result_shape_of(permutation), false);
  if (random.one_in(4)) permutation.source_alignment = dtype.alignment << random.between(0, 2);
  if (random.one_in(4)) permutation.destination_alignment = dtype.alignment << random.between(0, 2);
  return permutation;
}

std::string describe(const Permutation& permutation) {
  return fmt::format(
      "{} shape=({}) axes=({}) strides=({})->({}) alignment={},{} layouts='{}'->'{}'",
      permutation.dtype, fmt::join(permutation.shape, ","), fmt::join(permutation.axes, ","),
      fmt::join(permutation.source_strides, ","), fmt::join(permutation.destination_strides, ","),
      permutation.source_alignment, permutation.destination_alignment, permutation.source_layout,
      permutation.destination_layout);
}

Buffers::Side::Side(std::span<const Int> shape, const std::vector<Int>& given_strides,
                    const std::string& layout, Int element_bytes, Int alignment)
    : strides(shape.size()), high_(element_bytes) {
  Int dense = element_bytes;
  for (std::size_t i = shape.size(); i-- > 0;) {
    strides[i] = given_strides.empty() ? dense : given_strides[i] * element_bytes;
    dense *= shape[i];
    (strides[i] < 0 ? low_ : high_) += strides[i] * (shape[i] - 1);
  }
  if (dense == 0) low_ = high_ = 0;
  if (!layout.empty()) tabulate(parse_layout(layout).layout, shape, element_bytes);
  origin_ = round_up(kGuardBytes - low_, kFullAlignment) + alignment % kFullAlignment;
  storage_.resize(origin_ + high_ + kGuardBytes + kFullAlignment);
}

// The strides then count the layout's own index.
void Buffers::Side::tabulate(const ComposedLayout& layout, std::span<const Int> shape,
                             Int element_bytes) {
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), Int{1}, std::multiplies());
  for (Int i = 0, size = layout.size(); i < size; ++i) table_.push_back(layout(i) * element_bytes);
  low_ = std::min<Int>(std::ranges::min(table_), 0);
  high_ = std::ranges::max(table_) + element_bytes;
}

std::span<std::byte> Buffers::Side::memory() {
  const std::size_t skip = (0 - reinterpret_cast<std::uintptr_t>(storage_.data())) % kFullAlignment;
  return {storage_.data() + skip, storage_.size() - kFullAlignment};
}

Buffers::Buffers(const Permutation& permutation, Gaps gaps)
    : source_(permutation.shape, permutation.source_strides, permutation.source_layout,
              parse_dtype(permutation.dtype).bytes, permutation.source_alignment),
      destination_(result_shape_of(permutation), permutation.destination_strides,
                   permutation.destination_layout, parse_dtype(permutation.dtype).bytes,
                   permutation.destination_alignment) {
  Random random(1);
  random.fill(source_.memory());
  if (gaps == Gaps::kRandom) random.fill(destination_.memory());
  expected_.assign(destination_.memory().begin(), destination_.memory().end());

  const Int element_bytes = parse_dtype(permutation.dtype).bytes;
  const std::vector<Int> shape = result_shape_of(permutation);
  std::byte* const expected = expected_.data() + (destination() - destination_.memory().data());
  const std::byte* const from = source();
  for (Int flat = 0, count = saturating_product(shape); flat < count; ++flat) {
    Int source_offset = 0;
    Int destination_offset = 0;
    Int rest = flat;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      source_offset += rest % shape[axis] * source_.strides[permutation.axes[axis]];
      destination_offset += rest % shape[axis] * destination_.strides[axis];
    }
    std::memcpy(expected + destination_.place(destination_offset),
                from + source_.place(source_offset), element_bytes);
  }
}

std::string Buffers::mismatch() {
  const std::span<std::byte> actual = destination_.memory();
  if (std::memcmp(actual.data(), expected_.data(), actual.size()) == 0) return "";
  const auto wrong = std::ranges::mismatch(actual, expected_).in1;
  return fmt::format("wrong byte {} from the destination pointer", &*wrong - destination());
}

}  // namespace permuted::test
