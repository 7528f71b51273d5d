#include "tests/support/cases/staged.hpp"

#include "tests/support/cases/numbers.hpp"

namespace permuted::test {
namespace {

double random_number(Random& random) {
  if (random.one_in(3)) return static_cast<double>(random.pick({-3, -1, 1, 2, 1000}));
  return static_cast<double>(random.between(-300, 300)) / 77;
}

std::vector<Int> dense_in_any_order(Random& random, const std::vector<Int>& shape) {
  std::vector<std::size_t> order;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    order.insert(order.begin() + random.between(0, std::ssize(order)), axis);
  std::vector<Int> strides(shape.size());
  for (Int stride = 1; const std::size_t axis : order)
    strides[axis] = std::exchange(stride, stride * shape[axis]);
  return strides;
}

Operand random_operand(Random& random, const std::vector<Int>& shape) {
  if (random.one_in(3)) return {};
  if (random.one_in(3)) return {.value = random_number(random)};
  Operand operand{.dtype = random.pick({"float32", "float32", "float16", "bfloat16", "float64",
                                        "float8_e4m3fn", "float8_e8m0fnu"})};
  const bool is_whole = random.one_in(3);
  for (Int axis = is_whole ? 0 : random.between(0, std::ssize(shape)); axis < std::ssize(shape);
       ++axis)
    operand.shape.push_back(!is_whole && random.one_in(2) ? 1 : shape[axis]);
  if (random.one_in(2)) operand.strides = dense_in_any_order(random, operand.shape);
  if (random.one_in(4)) operand.alignment = bytes_of(operand.dtype);
  return operand;
}

void add_conversion(Random& random, Permutation& permutation) {
  const auto any_type = [&] {
    return kNumberTypes[random.between(0, std::ssize(kNumberTypes) - 1)];
  };
  if (permutation.dtype.starts_with("complex")) {
    permutation.destination_dtype = random.pick({"complex32", "complex64", "complex128"});
    permutation.conjugates = random.one_in(2);
    permutation.scale = random_operand(random, permutation.shape);
    if (permutation.scale.value && random.one_in(2))
      permutation.scale_imaginary = random_number(random);
    return;
  }
  permutation.dtype = any_type();
  permutation.destination_dtype = any_type();
  permutation.saturates = !random.one_in(4);
  permutation.truncates = random.one_in(3);
  permutation.scale = random_operand(random, permutation.shape);
  permutation.bias = random_operand(random, permutation.shape);
}

void add_beta(Random& random, Permutation& permutation) {
  permutation.beta = random_number(random);
  if (permutation.dtype.starts_with("complex") && random.one_in(2))
    permutation.beta_imaginary = random_number(random);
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
  if ((sides & 2) != 0 && random.one_in(2)) {
    permutation.slots_per_page = random.between(1, 5);
    pages.destination_extent = ceil_div(extent, permutation.slots_per_page);
  }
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

Permutation with_any_stages(Random& random, Permutation permutation) {
  if (!permutation.axes.empty() && !permutation.in_place) {
    const bool converts = !random.one_in(3);
    if (converts) add_conversion(random, permutation);
    if (random.one_in(3)) add_pages(random, permutation);
    if (random.one_in(3))
      add_padding(random, permutation);
    else if (converts && random.one_in(2))
      add_beta(random, permutation);
    if (permutation.source_alignment != 0)
      permutation.source_alignment = bytes_of(permutation.dtype);
    if (permutation.destination_alignment != 0) permutation.destination_alignment = 16;
  }
  if (random.one_in(6)) permutation.list_length = random.between(1, 3);
  if (random.one_in(5)) permutation.max_blocks = random.between(1, 3);
  return permutation;
}

}  // namespace

Permutation random_staged_permutation(Random& random, Int max_bytes) {
  Permutation permutation = random.one_in(6)   ? random_blocked(random)
                            : random.one_in(5) ? random_in_place(random, max_bytes)
                                               : random_permutation(random, max_bytes / 2);
  return with_any_stages(random, std::move(permutation));
}

PlannedCase random_staged_case(Random& random, const Architecture& architecture) {
  return with_any_plan(random,
                       random_staged_permutation(random, random.pick({2'000, 20'000, 50'000})),
                       architecture);
}

PlannedCase random_staged_gapped_case(Random& random, const Architecture& architecture) {
  while (true) {
    const Permutation permutation = with_any_stages(random, random_gapped_permutation(random));
    PlannedCase each = with_any_plan(random, permutation, architecture);
    if (each.plan.tile.rows.has_source_gaps) return each;
  }
}

std::vector<Permutation> every_cast() {
  std::vector<Permutation> casts;
  for (const std::string& from : kNumberTypes) {
    for (const std::string& to : kNumberTypes) {
      const bool needs_all =
          from.ends_with("float16") || (from.starts_with("float") && bytes_of(from) > 2 &&
                                        bytes_of(to) <= 2 && to.find("float") != std::string::npos);
      casts.push_back({.dtype = from,
                       .shape = {needs_all ? kTellingValues : kFewTellingValues},
                       .axes = {0},
                       .destination_dtype = to});
      if (to.starts_with("float8") || to.find("int") != std::string::npos)
        casts.emplace_back(casts.back()).saturates = false;
      if (from.find("float") != std::string::npos && to.find("int") != std::string::npos)
        casts.emplace_back(casts.back()).truncates = true;
    }
  }
  return casts;
}

}  // namespace permuted::test
