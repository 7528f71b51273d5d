// Puts kernels into PyTorch's dispatcher.
//
// The stable interface registers only boxed kernels, and to box a call's arguments costs about a
// microsecond. So a kernel here also has an unboxed form, which C++ callers reach directly.
#pragma once

#include "symbols.hpp"
#include "torch_abi.hpp"

namespace permuted::python::torch {

// It must succeed before anything else here is used. `cpu_key` is c10::DispatchKey::CPU.
void open_dispatcher(const Symbols& symbols, std::uint16_t cpu_key);

// A kernel of the stable interface owns the arguments on its stack, and leaves its result in the
// first slot.
using Slot = std::uint64_t;
using StableKernel = void (*)(Slot* stack, std::uint64_t arguments, std::uint64_t results);

OwnedTensor take_tensor(Slot slot);
std::vector<OwnedTensor> take_tensors(Slot list);
std::vector<std::int64_t> take_integers(Slot list);
inline Slot as_slot(OwnedTensor tensor) { return reinterpret_cast<Slot>(tensor.release()); }

// The dispatcher passes these two before the arguments of any kernel.
using Functor = void*;
using KeySet = std::uint64_t;
using BoxedFunction = void (*)(Functor, const void* op, KeySet, void* stack);

// A c10::BoxedKernel.
struct BoxedKernel {
  Functor functor;
  BoxedFunction function;
};

// PyTorch's wrapper for a stable kernel. It serves any operator, and is never freed.
BoxedKernel boxed_kernel_of(StableKernel kernel);

// The dispatcher's table is rewritten with no lock. So neither form has a functor that could be
// freed, and the unboxed one takes the place of PyTorch's, which then is never null.
struct Kernel {
  BoxedFunction boxed;
  void* unboxed;
  bool takes_symbolic_sizes;
};

template <StableKernel kStable, auto kUnboxed>
Kernel kernel_of(bool takes_symbolic_sizes = false) {
  static const BoxedKernel kBoxed = boxed_kernel_of(kStable);
  return {[](Functor, const void* op, KeySet keys, void* stack) {
            kBoxed.function(kBoxed.functor, op, keys, stack);
          },
          reinterpret_cast<void*>(kUnboxed), takes_symbolic_sizes};
}

// Kernels for one dispatch key, which are registered for as long as this lives.
class Library {
 public:
  Library(const char* name_space, const char* dispatch_key);
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  void add(const char* operator_name, const Kernel& kernel);

 private:
  void* handle_ = nullptr;
};

}  // namespace permuted::python::torch
