#pragma once

#include <dlfcn.h>

#include "core/base/error.hpp"

// The name of a function after cuda.h's macros have renamed it.
#define PERMUTED_SYMBOL_NAME(name) PERMUTED_STRINGIZE(name)
#define PERMUTED_STRINGIZE(name) #name

namespace permuted {

// `needs` says what is wrong with a library that lacks the function.
template <class Function>
void load_symbol(Function*& function, void* library, const char* name, std::string_view needs) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) fail(Code::kFailedPrecondition, "{}: it lacks {}", needs, name);
}

}  // namespace permuted
