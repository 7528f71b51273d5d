#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <permuted/error.hpp>
#include <string>

namespace permuted::python::torch {

// Finds functions in a library of PyTorch's, and in those that it needs.
class Symbols {
 public:
  // Never closed, since PyTorch is not.
  explicit Symbols(const std::string& path)
      : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
    if (handle_ == nullptr) throw Error(Code::kFailedPrecondition, path + " is not loaded");
  }

  // Null if there is none.
  [[nodiscard]] void* address_of(const std::string& name) const {
    return dlsym(handle_, name.c_str());
  }

  template <class Function>
  void find(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(address_of(name));
    if (function == nullptr) throw Error(Code::kFailedPrecondition, "it has no function " + name);
  }

 private:
  void* handle_;
};

// What a function of PyTorch's C interface returns. Zero is success.
using Status = std::int32_t;

inline void expect(Status status, const char* action) {
  if (status != 0) throw Error(Code::kInternal, std::string("PyTorch could not ") + action);
}

}  // namespace permuted::python::torch
