// The parts of PyTorch that accelerate() calls. They are looked up at run time, so one binary
// serves every release that has them.
//
// Most come from PyTorch's stable C interface. But that cannot read a tensor's flags or call the
// kernel that we have shadowed, so a few are C++ functions, which carry no promise. Their mangled
// names fix their parameters, and a self-test checks the layouts that are assumed here.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <permuted/permuted.hpp>

#include "symbols.hpp"

namespace permuted::python::torch {

// An at::Tensor. A handle of the C interface points at one on the heap. Since it cannot be copied,
// functions return it through memory, as they do the real one. It releases nothing.
struct Tensor {
  explicit Tensor(void* given) : impl(given) {}
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  void* impl;
};

struct Release {
  void operator()(Tensor* tensor) const;
};
using OwnedTensor = std::unique_ptr<Tensor, Release>;

// For a result that goes back to PyTorch.
Tensor hand_over(OwnedTensor tensor);

// A SymInt above this is a plain integer. Any other is a pointer.
constexpr std::int64_t kMostSymbolic = -(std::int64_t{1} << 62) - 1;

// A c10::ArrayRef of integers or of SymInts.
struct IntArray {
  explicit IntArray(std::span<const std::int64_t> given) : data(given.data()), size(given.size()) {}
  [[nodiscard]] std::span<const std::int64_t> values() const { return {data, size}; }

  const std::int64_t* data;
  std::size_t size;
};

// A c10::IListRef<at::Tensor>. Only in its unboxed form does it hold an array.
struct TensorList {
  static constexpr int kUnboxed = 0;
  const Tensor* data;
  std::size_t size;
  int form = kUnboxed;
};

// PyTorch's own kernels for one kind of device.
struct Kernels {
  Tensor& (*copy)(Tensor& destination, const Tensor& source, bool non_blocking);
  Tensor (*cat)(const TensorList& tensors, std::int64_t axis);
  Tensor (*flip)(const Tensor& tensor, IntArray axes);
  Tensor (*roll)(const Tensor& tensor, IntArray shifts, IntArray axes);
  Tensor (*roll_symbolically)(const Tensor& tensor, IntArray symbolic_shifts, IntArray axes);
};

// These take libtorch_cpu and libtorch_cuda, and throw an Error that names what is missing. The
// first must succeed before anything else here is used.
Kernels open_for_host(const Symbols& symbols, bool has_named_tensors);
Kernels open_for_gpu(const Symbols& symbols);

// Drops PyTorch's warnings on this thread, for work that the user did not ask for.
class Silence {
 public:
  Silence();
  ~Silence();
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;

 private:
  void* handler_before_;
};

struct ElementType {
  std::string_view name;  // PyTorch's, and ours too.
  std::int64_t bytes;
  std::int32_t code = -1;
};

constexpr int kHost = -1;

// A tensor's facts, which are valid until it is changed.
struct View {
  const ElementType* type;  // Null for a type that we leave alone.
  int device;               // kHost, or the ordinal of a GPU.
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;
  std::byte* data;
};

std::int64_t bytes_of(const Tensor& tensor);
// Nothing for a tensor that is neither on the host nor on a GPU.
std::optional<int> device_of(const Tensor& tensor);
bool is_contiguous(const Tensor& tensor);
// Whether it is conjugated, negated, a tensor of zeros with no memory, or has named axes.
bool has_flags(const Tensor& tensor);
// Nothing for one whose memory was freed. A copy-on-write tensor that is to be written gets its own
// memory first.
std::optional<View> view_of(const Tensor& tensor, bool is_written);

// Of the same type, on the same device, and never filled.
OwnedTensor empty_like(const Tensor& model, std::span<const std::int64_t> shape,
                       std::span<const std::int64_t> strides);
// It does not own the memory.
OwnedTensor over_host_memory(void* data, const ElementType& type,
                             std::span<const std::int64_t> shape,
                             std::span<const std::int64_t> strides);

Stream current_stream(int device);
// As many as PyTorch would use here, such as one in a DataLoader's worker.
int host_threads();

}  // namespace permuted::python::torch
