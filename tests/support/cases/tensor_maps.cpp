#include "tests/support/cases/tensor_maps.hpp"

#include <fmt/format.h>

#include "core/tma/limits.hpp"

namespace permuted::test {

TensorMapArguments random_map_arguments(Random& random, std::uint64_t base) {
  const auto mostly = [&](Int usual, std::initializer_list<Int> others) {
    return random.one_in(25) ? random.pick(others) : usual;
  };
  TensorMapArguments map{
      .data_type = static_cast<int>(mostly(random.between(0, 12), {13, 14, 15, 16})),
      .address = as_pointer(base + mostly(32 * random.between(0, 8), {1, 8, 16, 48})),
      .interleave = random.one_in(6) ? random.pick({1, 2}) : 0,
      .swizzle = static_cast<int>(mostly(random.pick({0, 0, 0, 1, 2, 3}), {4, 5, 6, 7})),
      .l2_promotion = static_cast<int>(mostly(random.between(0, 3), {4})),
      .oob_fill = static_cast<int>(mostly(random.one_in(8) ? 1 : 0, {2}))};
  const Int chunk = 128 / tma::bits_of(map.data_type % 16);
  for (Int rank = random.between(1, 5), axis = 0; axis < rank; ++axis) {
    map.dims.push_back(
        mostly(random.between(1, 5000), {0, 1, tma::kMaxExtent, tma::kMaxExtent + 1}));
    const Int box = axis == 0 ? chunk * random.pick({1, 2, 3, 4, 8, 9})
                              : random.between(1, random.pick({4, 40, 256}));
    map.box.push_back(mostly(box, {0, box + 1, 256, 257}));
    map.element_strides.push_back(random.one_in(6) ? mostly(random.between(1, 8), {0, 9}) : 1);
    if (axis == 0) continue;
    map.strides.push_back(mostly(32 * random.between(0, 9000),
                                 {8, 16, 48, tma::kStrideLimitBytes - 32, tma::kStrideLimitBytes}));
  }
  return map;
}

bool driver_should_accept(const TensorMapArguments& arguments, std::string_view arch) {
  return std::ranges::all_of(check_tensor_map(arguments, arch), [](const BrokenRule& broken) {
    return broken.rule == "interleave-swizzle";
  });
}

std::string describe(const TensorMapArguments& arguments) {
  return fmt::format(
      "type={} address={} dims=({}) strides=({}) box=({}) steps=({}) interleave={} swizzle={} "
      "l2={} fill={}",
      arguments.data_type, arguments.address, fmt::join(arguments.dims, ","),
      fmt::join(arguments.strides, ","), fmt::join(arguments.box, ","),
      fmt::join(arguments.element_strides, ","), arguments.interleave, arguments.swizzle,
      arguments.l2_promotion, arguments.oob_fill);
}

}  // namespace permuted::test
