// Puts kernels into PyTorch's dispatcher, and reads those that are there.
//
// A kernel has two forms. C++ callers, and so Python's functions and autograd, reach the unboxed
// one. We replace only that, since the stable interface cannot box a Scalar.
#pragma once

#include "tensors.hpp"

namespace permuted::python::torch {

// A c10::DispatchKey.
using DispatchKey = std::uint16_t;

// It must succeed before anything else here is used.
void open_dispatcher(const Symbols& symbols, DispatchKey cpu_key);

// The dispatcher passes these two before the arguments of any kernel.
using Functor = void*;
using KeySet = std::uint64_t;
using BoxedFunction = void (*)(Functor, const void* op, KeySet, void* stack);

// The start of a c10::KernelFunction. One of the unboxed forms is null.
struct Kernel {
  Functor functor;
  BoxedFunction boxed;
  void* unboxed;
  void* unboxed_for_symbolic_sizes;

  template <class Result, class... Parameters>
  Result call(KeySet keys, Parameters... arguments) const {
    void* function = unboxed != nullptr ? unboxed : unboxed_for_symbolic_sizes;
    return reinterpret_cast<Result (*)(Functor, KeySet, Parameters...)>(function)(functor, keys,
                                                                                  arguments...);
  }
};

// `name` is such as "aten::add.Tensor". The operator must have a kernel under this very key. Throws
// if that has no unboxed form.
Kernel kernel_of(const std::string& name, DispatchKey key);

// Kernels for one dispatch key, which are registered for as long as this lives.
class Library {
 public:
  Library(const char* name_space, const char* dispatch_key);
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  // The dispatcher's table is rewritten with no lock. So the kernel must ignore the functor that it
  // is given, and have the same unboxed form as the one that it shadows, which then is never null.
  void add(const char* operator_name, const Kernel& kernel);

 private:
  void* handle_ = nullptr;
};

}  // namespace permuted::python::torch
