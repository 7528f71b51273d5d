// The parts of PyTorch that accelerate() calls. They are looked up at run time, so one binary serves
// every release that has them.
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

namespace permuted::python::torch {

// An at::Tensor. A handle of the C interface points at one on the heap. Since it cannot be copied,
// functions return it through memory, as they do the real one.
struct Tensor {
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  void* impl;
};

struct Release {
  void operator()(Tensor* tensor) const;
};
using OwnedTensor = std::unique_ptr<Tensor, Release>;

// A c10::ArrayRef of integers, or of SymInts that are not negative.
struct IntArray {
  explicit IntArray(std::span<const std::int64_t> values)
      : data(values.data()), size(values.size()) {}
  const std::int64_t* data;
  std::size_t size;
};

// A c10::IListRef<at::Tensor> in its unboxed form.
struct TensorArray {
  void* const* impls;
  std::size_t size;
  int tag = 0;
};

// PyTorch's own kernels for one kind of device.
struct Kernels {
  Tensor& (*copy)(Tensor& destination, const Tensor& source, bool non_blocking);
  Tensor (*cat)(const TensorArray& tensors, std::int64_t axis);
  Tensor (*flip)(const Tensor& tensor, IntArray axes);
  Tensor (*roll)(const Tensor& tensor, IntArray shifts, IntArray axes);
};

// These take the path of libtorch_cpu or libtorch_cuda, which must be loaded, and throw an Error
// that names what is missing. The first must succeed before anything else here is used.
Kernels open_for_host(const std::string& library, bool has_named_tensors);
Kernels open_for_gpu(const std::string& library);

// A boxed kernel owns the arguments on its stack, and leaves its result in the first slot.
using Slot = std::uint64_t;
using BoxedKernel = void (*)(Slot* stack, std::uint64_t arguments, std::uint64_t results);

OwnedTensor take_tensor(Slot slot);
std::vector<OwnedTensor> take_tensors(Slot list);
std::vector<std::int64_t> take_integers(Slot list);
inline Slot as_slot(OwnedTensor tensor) { return reinterpret_cast<Slot>(tensor.release()); }

// Kernels for one dispatch key, which are registered for as long as this lives.
class Library {
 public:
  Library(const char* name_space, const char* dispatch_key);
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  void add(const char* operator_name, BoxedKernel kernel);

 private:
  void* handle_ = nullptr;
};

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
// A copy-on-write tensor that is to be written gets its own memory first.
std::optional<View> view_of(const Tensor& tensor, bool is_written);

// Of the same type, on the same device.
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
