// PyTorch's tensors, through functions that are looked up at run time. So one binary serves every
// release that has them.
//
// Most come from PyTorch's stable C interface. But that cannot read a tensor's flags, so a few are
// C++ functions, which carry no promise. Their mangled names fix their parameters, and a self-test
// checks the layouts that are assumed here.
#pragma once

#include <permuted/permuted.hpp>
#include <span>
#include <string_view>
#include <utility>

#include "core/base/integers.hpp"
#include "symbols.hpp"

namespace permuted::python::torch {

// An at::Tensor. Like the real one, it owns a reference, and functions return it through memory.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}
  Tensor& operator=(Tensor&& other) noexcept {
    std::swap(impl_, other.impl_);
    return *this;
  }
  ~Tensor() {
    if (impl_ != nullptr) release();
  }

  [[nodiscard]] const void* impl() const { return impl_; }

 private:
  void release();

  void* impl_ = nullptr;
};

// A c10::ArrayRef of integers or of SymInts.
struct IntArray {
  explicit IntArray(std::span<const Int> given) : data(given.data()), size(given.size()) {}
  [[nodiscard]] std::span<const Int> values() const { return {data, size}; }

  const Int* data;
  std::size_t size;
};

// These take libtorch_cpu and libtorch_cuda, and throw an Error that names what is missing. The
// first must succeed before anything else here is used. `release` is 216 for 2.16.
void open_for_host(const Symbols& symbols, int release, bool has_named_tensors);
void open_for_gpu(const Symbols& symbols);

int release();

// Drops PyTorch's warnings on this thread, for work that the user did not ask for.
class Silence {
 public:
  Silence();
  ~Silence();
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;

  [[nodiscard]] bool has_dropped_any() const { return handler_.has_dropped_any; }

 private:
  // It has the virtual functions of a c10::WarningHandler.
  struct Handler {  // NOLINT(cppcoreguidelines-special-member-functions): as the original
    virtual ~Handler() = default;
    virtual void process(const void* /*warning*/) { has_dropped_any = true; }
    bool has_dropped_any = false;
  } handler_;
  void* handler_before_;
};

struct ElementType {
  // In the order in which PyTorch promotes them. We only move the others.
  enum Kind : std::uint8_t { kBool, kInteger, kFloat, kOther };

  std::string_view name;  // PyTorch's, and ours too.
  Int bytes;
  Kind kind = kOther;
  int mantissa_bits = 0;
  std::int32_t code = -1;
};

const ElementType& type_named(std::string_view name);

constexpr int kHost = -1;

using Ints = PerAxis<Int>;

struct View {
  const ElementType* type;  // Null for a type that we leave alone.
  int device;               // kHost, or the ordinal of a GPU.
  Ints shape;
  Ints strides;
  std::byte* data = nullptr;

  // From its first byte to its last.
  [[nodiscard]] Int span_bytes() const;
};

// These are quick, and serve before a tensor is known to be worth a whole View.
Int elements_in(const Tensor& tensor);
Int element_bytes_of(const Tensor& tensor);
std::int32_t type_code_of(const Tensor& tensor);
std::span<const Int> shape_of(const Tensor& tensor);
std::span<const Int> strides_of(const Tensor& tensor);
// Nothing for a tensor that is neither on the host nor on a GPU.
std::optional<int> device_of(const Tensor& tensor);

bool is_defined(const Tensor& tensor);
// Whether it is conjugated, negated, a tensor of zeros with no memory, or has named axes.
bool has_flags(const Tensor& tensor);
// Nothing for one whose memory was freed. A copy-on-write tensor that is to be written gets its own
// memory first.
std::optional<View> view_of(const Tensor& tensor, bool is_written);
std::byte* data_of(const Tensor& fresh);

// Never filled, even in deterministic mode.
Tensor empty_like(const View& view);

Stream current_stream(int device);
// Whether torch.cuda.set_sync_debug_mode is on, or we cannot tell.
bool reports_waits();
// As many as PyTorch would use here, such as one in a DataLoader's worker.
int host_threads();

}  // namespace permuted::python::torch
