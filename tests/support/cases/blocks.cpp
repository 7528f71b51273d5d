#include "tests/support/cases/blocks.hpp"

#include <fmt/format.h>

#include <cstring>

namespace permuted::test {
namespace {

constexpr std::string_view kKernel = R"(
using namespace permuted::device;
extern "C" __global__ void block_trial(const __grid_constant__ tma::TensorMap source,
                                       const __grid_constant__ tma::TensorMap destination, Byte* copy) {{
  Byte* buffer = shared::dynamic_memory();
  auto& loaded = *reinterpret_cast<tma::Barrier*>(buffer + block::kSharedBytes);
  if (get_local_id(0) == 0) {{
    loaded.init();
    block::load(buffer, source, loaded, {start});
  }}
  barrier();
  loaded.wait(0);
  for (unsigned i = get_local_id(0); i < {elements}; i += get_local_size(0)) {{
    for (unsigned byte = 0; byte < {bytes}; ++byte)
      copy[i * {bytes} + byte] = buffer[block::offset({indices}) * {bytes} + byte];
  }}
  if (get_local_id(0) != 0) return;
  block::store(destination, buffer, {start});
  tma::wait_for_stores();
}}
)";

}  // namespace

BlockTrial::BlockTrial(Random& random) {
  descriptor_.dtype = random.pick({"uint8", "float16", "bfloat16", "float32", "int32", "float64"});
  element_bytes_ = parse_dtype(descriptor_.dtype).bytes;
  const Int chunk = 16 / element_bytes_;
  if (random.one_in(3)) descriptor_.swizzle_bytes = random.pick({0, 32, 64, 128});
  Int room = 512;  // In chunks.
  for (Int rank = random.between(1, 5), axis = 0; axis < rank; ++axis) {
    const Int unit = axis == 0 ? chunk : 1;
    const Int block = std::min(room, Int{1} << random.between(0, rank <= 2 ? 9 : 4));
    room /= block;
    const Int extent = random.between(1, block * 3 / 2 + 1);
    descriptor_.block_shape.insert(descriptor_.block_shape.begin(), block * unit);
    descriptor_.shape.insert(descriptor_.shape.begin(), extent * unit);
    start_.insert(start_.begin(), random.between(0, extent / 2) * unit);
  }
  plan_ = plan_tensor_map(descriptor_);
}

TensorDescriptor BlockTrial::descriptor_at(const void* base) const {
  TensorDescriptor descriptor = descriptor_;
  descriptor.base = base;
  return descriptor;
}

Int BlockTrial::tensor_bytes() const {
  return saturating_product(descriptor_.shape) * element_bytes_;
}
Int BlockTrial::block_bytes() const {
  return saturating_product(descriptor_.block_shape) * element_bytes_;
}

std::string BlockTrial::source() const {
  std::vector<std::string> indices;
  Int inner = block_bytes() / element_bytes_;
  for (const Int extent : descriptor_.block_shape)
    indices.push_back(fmt::format("i / {} % {}", inner /= extent, extent));
  return plan_.source + fmt::format(kKernel, fmt::arg("start", fmt::join(start_, ", ")),
                                    fmt::arg("elements", block_bytes() / element_bytes_),
                                    fmt::arg("bytes", element_bytes_),
                                    fmt::arg("indices", fmt::join(indices, ", ")));
}

std::string BlockTrial::fault(std::span<const std::byte> source, std::span<const std::byte> copy,
                              std::span<const std::byte> destination) const {
  std::vector<std::byte> loaded(block_bytes());
  std::vector<std::byte> stored(tensor_bytes());
  for (Int flat = 0; flat < block_bytes() / element_bytes_; ++flat) {
    Int offset = 0;
    bool is_inside = true;
    Int inner = block_bytes() / element_bytes_;
    for (std::size_t axis = 0; axis < start_.size(); ++axis) {
      const Int index = start_[axis] + flat / (inner /= descriptor_.block_shape[axis]) %
                                           descriptor_.block_shape[axis];
      is_inside &= index < descriptor_.shape[axis];
      offset = offset * descriptor_.shape[axis] + index * element_bytes_;
    }
    if (!is_inside) continue;
    std::memcpy(&loaded[flat * element_bytes_], &source[offset], element_bytes_);
    std::memcpy(&stored[offset], &source[offset], element_bytes_);
  }
  if (!std::ranges::equal(loaded, copy)) return "a wrong load:\n" + plan_.source;
  return std::ranges::equal(stored, destination) ? "" : "a wrong store:\n" + plan_.source;
}

}  // namespace permuted::test
