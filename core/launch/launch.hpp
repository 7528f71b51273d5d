// Whatever was asked for ends as Launches: an entry, a grid, argument bytes, and the places in them
// where pointers go. They hold no address, so they serve every call of the same shape.
#pragma once

#include <cstddef>
#include <permuted/tma.hpp>

#include "core/base/integers.hpp"
#include "core/request/addresses.hpp"

namespace permuted {

// The most blocks of a one-dimensional grid.
constexpr Int kMaxBlocks = (Int{1} << 31) - 1;

struct Launch {
  using Bytes = boost::container::small_vector<std::byte, 768>;

  // A stretch of `bytes`.
  struct Argument {
    std::size_t position;
    std::size_t size;
    bool is_value;  // If not, it is all one Pointer.
  };

  // An operand's address plus `offset` bytes goes to this position. For a list, so do up to `count`
  // of them in a row, from its member `first` on.
  struct Pointer {
    std::size_t position;
    OperandId operand;
    Int offset = 0;
    std::size_t count = 1;
    std::size_t first = 0;
  };

  // A tensor map that lacks only its address. The maps follow all other arguments.
  struct Map {
    OperandId operand;
    Int offset;
    TensorMapArguments arguments;
  };

  std::size_t entry = 0;  // Among those of its cubin.
  std::uint32_t blocks = 0;
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  Bytes bytes{};
  PerAxis<Argument> arguments{};
  PerAxis<Pointer> pointers{};
  std::vector<Map> maps{};

  // These add an argument. A value's position is returned, for the pointers within it.
  std::size_t add_value(std::span<const std::byte> value);
  template <class Value>
  std::size_t add_struct(const Value& value) {
    return add_value(std::as_bytes(std::span(&value, 1)));
  }
  // With a capacity, it is an array for a list.
  void add_pointer(OperandId operand, std::size_t capacity = 0);
};

// They go to one stream, in order.
using Launches = boost::container::small_vector<Launch, 1>;

// Refuses more blocks than one launch can have.
std::uint32_t checked_blocks(Int blocks);

// A Launch's arguments with their addresses, as cuLaunchKernel takes them: a pointer to each.
class Arguments {
 public:
  Arguments(const Launch& launch, const Addresses& addresses);
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  // For the tensor maps.
  void add(const void* value) { list_.push_back(const_cast<void*>(value)); }

  [[nodiscard]] std::span<void*> list() { return {list_.data(), list_.size()}; }

 private:
  boost::container::small_vector<std::uint64_t, 128> words_;
  boost::container::small_vector<void*, 16> list_;
};

}  // namespace permuted
