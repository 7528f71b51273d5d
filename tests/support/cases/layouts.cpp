#include "tests/support/cases/layouts.hpp"

#include "core/layout/modes.hpp"

namespace permuted::test {
namespace {

Layout random_tree(Random& random, int depth) {  // NOLINT(misc-no-recursion): at most 3 deep
  if (depth == 0 || random.one_in(4))
    return {random.pick<Int>({1, 2, 2, 3, 4, 4, 6}),
            random.pick<Int>({0, 1, 1, 2, 3, 4, 6, 7, 8, 12, 16, 24})};
  std::vector<Layout> modes;
  for (Int count = random.between(1, 3); count > 0; --count)
    modes.push_back(random_tree(random, depth - 1));
  return make_layout(modes);
}

Modes random_factors(Random& random, Int extent) {
  Modes modes;
  for (int cut = 0; cut < 2; ++cut) {
    const Int factor = random.pick({2, 3, 4, 5, 8, 16, 64});
    if (extent % factor != 0) continue;
    modes.push_back({factor, 0});
    extent /= factor;
  }
  modes.push_back({extent, 0});
  return modes;
}

ComposedLayout random_side(Random& random, const std::vector<Int>& shape, Int element_bytes) {
  const Layout inner = random_tiling(random, shape, true);
  const Int offset = random.one_in(4) ? random.pick({1, 16, 64}) : 0;
  if (random.one_in(6)) return inner;
  if (random.one_in(6)) {
    const Layout outer = random_tiling(random, {round_up(inner.cosize() + offset, 12)}, true);
    return {outer, offset, inner};
  }
  if (random.one_in(3)) return {random_swizzle(random), offset, inner};
  const Swizzle of_chunks(random.pick({1, 2, 3}), random.pick({4, 4, 5}),
                          random.pick({3, 3, 4, -3}));
  return {of_chunks.bytes_to_elements(8 * element_bytes), offset, inner};
}

}  // namespace

Layout random_layout(Random& random) {
  while (true) {
    Layout layout = random_tree(random, 2);
    if (layout.size() <= 300) return layout;
  }
}

Layout random_tiling(Random& random, const std::vector<Int>& shape, bool may_have_gaps) {
  std::vector<Modes> axes;
  axes.reserve(shape.size());
  std::vector<Mode*> leaves;
  for (const Int extent : shape) {
    for (Mode& mode : axes.emplace_back(random_factors(random, extent))) leaves.push_back(&mode);
  }
  Int stride = 1;
  for (const Int index : random.permutation(std::ssize(leaves))) {
    leaves[index]->stride = stride;
    stride *= leaves[index]->extent;
    if (may_have_gaps && random.one_in(8)) stride += random.pick<Int>({1, 16, stride});
  }
  std::vector<Layout> modes;
  std::ranges::transform(axes, std::back_inserter(modes), layout_of);
  return make_layout(modes);
}

Swizzle random_swizzle(Random& random) {
  const int bits = random.pick({0, 1, 2, 3});
  return {bits, random.pick({0, 1, 2, 3, 4}),
          (bits + random.pick({0, 0, 1, 2})) * random.pick({1, 1, -1})};
}

Permutation random_layout_permutation(Random& random, Int max_bytes) {
  Permutation permutation = random_permutation(random, max_bytes);
  const Int bytes = parse_dtype(permutation.dtype).bytes;
  const Int sides = random.between(1, 3);
  if ((sides & 1) != 0) {
    permutation.source_strides.clear();
    permutation.source_layout = to_string(random_side(random, permutation.shape, bytes));
  }
  if ((sides & 2) != 0) {
    permutation.destination_strides.clear();
    permutation.destination_layout =
        to_string(random_side(random, result_shape_of(permutation), bytes));
  }
  return permutation;
}

}  // namespace permuted::test
