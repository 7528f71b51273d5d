// The extension module permuted._native. It calls only libpermuted's public API, and converts no
// more than it must: what Python users see is shaped in the package itself.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <permuted/permuted.hpp>

#include "client/api/for_python.hpp"
#include "gil.hpp"

namespace permuted::python {

namespace nb = nanobind;

// Python holds pointers and streams as integers.
using Address = std::uintptr_t;

template <class T = void>
T* pointer_at(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): see above
}

using ReleasesGil = nb::call_guard<WithoutGil>;

void bind_permutes(nb::module_& module);
void bind_evaluation(nb::module_& module);
void bind_quantization(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_overrides(nb::module_& module);
void bind_records(nb::module_& module);
void bind_pytorch_streams(nb::module_& module);
void bind_xla(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_kernels(nb::module_& module);

}  // namespace permuted::python
