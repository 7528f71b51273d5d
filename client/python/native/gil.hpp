// Once Python has begun to exit, it ends a daemon thread that asks for the GIL by unwinding that
// thread's stack. That would abort the process in a destructor or a catch-all, and run other
// destructors with no GIL. So the thread stays where it is, as it does from Python 3.14 on.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace permuted::python {

// For anything that may ask for the GIL, such as a call of a Python function.
template <class Call>
auto parking_at_exit(const Call& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  ~WithoutGil() {
    parking_at_exit([this] { PyEval_RestoreThread(state_); });
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace permuted::python
