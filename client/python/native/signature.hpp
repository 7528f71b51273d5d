// Reads a call's arguments into numbers. Two calls with the same numbers differ only in their
// pointers and their stream.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings.hpp"

namespace permuted::python {

// How to read the arrays of one Python type.
struct ArrayKind {
  // Gives (pointer, stream, facts), or None for an array that only the general path can take.
  nb::object read;
  // DLPack's C functions, which do the same for a PyTorch tensor in a tenth of the time. May be
  // null.
  const struct ExchangeApi* exchange = nullptr;
  nb::object is_watched;  // Whether the framework must see the call, as while it is traced.
  nb::object
      needs_gradient;  // Is asked if an array's requires_grad is set. None if it has no such.
};
using ArrayKinds = std::vector<std::pair<nb::object, ArrayKind>>;

// Null unless the type offers a version that we know.
const ExchangeApi* exchange_api_of(nb::handle type);

class Signature {
 public:
  struct Array {
    nb::handle object;
    void* pointer;
  };

  explicit Signature(const ArrayKinds& kinds) : kinds_(kinds) {
    numbers.reserve(512);
    arrays.reserve(6);
  }

  // False for a value that numbers cannot stand for.
  bool add_argument(nb::handle value);
  // The same, but of a number only its kind counts.
  bool add_input(nb::handle value);

  // The pointer of a new array of the first one's kind. Null unless it has these strides, or with
  // none is dense, has these bytes and is on the same device: a function mode of PyTorch's may
  // change what is allocated.
  [[nodiscard]] void* pointer_of(nb::handle array, std::int64_t bytes,
                                 std::span<const std::int64_t> strides) const;

  std::string numbers;
  std::vector<Array> arrays;  // In the order in which they were added.
  Stream stream = nullptr;

 private:
  bool start_with(const ArrayKind& kind);
  void add_number(std::int64_t number);
  bool add_value(nb::handle value, int depth);
  bool add_array(nb::handle array);
  bool read_by_exchange(nb::handle array, void*& pointer);
  bool read_by_python(nb::handle array, void*& pointer);
  [[nodiscard]] const ArrayKind* kind_of(nb::handle array) const;

  const ArrayKinds& kinds_;
  const ArrayKind* kind_ = nullptr;
  nb::dlpack::device device_;
};

}  // namespace permuted::python
