#include "core/launch/launch.hpp"

#include <cstring>

#include "core/base/error.hpp"

namespace permuted {

// Each argument starts on a word, so that a pointer is one.
std::size_t Launch::add_value(std::span<const std::byte> value) {
  const std::size_t position = bytes.size();
  bytes.insert(bytes.end(), value.begin(), value.end());
  bytes.resize(round_up(std::ssize(bytes), sizeof(std::uint64_t)));
  arguments.push_back({position, value.size(), true});
  return position;
}

void Launch::add_pointer(OperandId operand, std::size_t capacity) {
  const std::size_t count = std::max<std::size_t>(capacity, 1);
  pointers.push_back({.position = bytes.size(), .operand = operand, .count = count});
  arguments.push_back({bytes.size(), count * sizeof(void*), false});
  bytes.resize(bytes.size() + count * sizeof(void*));
}

std::uint32_t checked_blocks(Int blocks) {
  if (blocks > kMaxBlocks)
    fail(Code::kResourceExhausted, "shape: it needs {} blocks, but one launch has at most {}",
         blocks, kMaxBlocks);
  return static_cast<std::uint32_t>(blocks);
}

Arguments::Arguments(const Launch& launch, const Addresses& addresses)
    : words_(launch.bytes.size() / sizeof(std::uint64_t), boost::container::default_init) {
  std::memcpy(words_.data(), launch.bytes.data(), launch.bytes.size());
  for (const auto& [position, operand, offset, count, first] : launch.pointers) {
    const std::span<void* const> given = addresses.all(operand).subspan(first);
    for (std::size_t i = 0; i < std::min(count, given.size()); ++i)
      words_[position / sizeof(std::uint64_t) + i] =
          reinterpret_cast<std::uintptr_t>(given[i]) + offset;
  }
  for (const Launch::Argument& argument : launch.arguments)
    add(&words_[argument.position / sizeof(std::uint64_t)]);
}

}  // namespace permuted
