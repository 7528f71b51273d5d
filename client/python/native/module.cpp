#include <nanobind/ndarray.h>

#include "bindings.hpp"
#include "client/api/for_python.hpp"
#include "core/base/refusals.hpp"
#include "huge_pages.hpp"

namespace permuted::python {
namespace {

void raise_error(const std::exception_ptr& thrown, void* fault_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    auto* type = static_cast<PyObject*>(fault_type);
    if (error.code() == Code::kInvalidArgument)
      type = dynamic_cast<const WrongType*>(&error) != nullptr ? PyExc_TypeError : PyExc_ValueError;
    if (error.code() == Code::kNotFound) type = PyExc_LookupError;
    PyErr_SetObject(
        type, nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")).ptr());
  }
}

// What a DLPack capsule says. It keeps the producer's memory alive.
struct Borrowed {
  nb::ndarray<nb::ro> array;
};

void bind_dlpack(nb::module_& module) {
  const auto list = [](const std::int64_t* items, std::size_t count) {
    return std::vector(items, items + count);
  };
  nb::class_<Borrowed>(module, "Borrowed")
      .def(nb::init<nb::ndarray<nb::ro>>())
      .def_prop_ro(
          "pointer",
          [](const Borrowed& self) { return reinterpret_cast<Address>(self.array.data()); })
      .def_prop_ro(
          "shape",
          [=](const Borrowed& self) { return list(self.array.shape_ptr(), self.array.ndim()); })
      .def_prop_ro(
          "strides",
          [=](const Borrowed& self) { return list(self.array.stride_ptr(), self.array.ndim()); })
      .def_prop_ro("type_code", [](const Borrowed& self) { return self.array.dtype().code; })
      .def_prop_ro("bits", [](const Borrowed& self) { return self.array.dtype().bits; })
      .def_prop_ro("lanes", [](const Borrowed& self) { return self.array.dtype().lanes; });
}

// NumPy's own ways to tell take a microsecond.
Address address_of_buffer(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<Address>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

// A device, a stream and a pointer.
using QueueNumbers = std::array<Address, 3>;

for_python::Queue queue_of(const QueueNumbers& numbers) {
  return {static_cast<int>(numbers[0]), pointer_at<CUstream_st>(numbers[1]),
          pointer_at(numbers[2])};
}

void bind_streams(nb::module_& module) {
  module.def("device_of", [](Address memory) { return for_python::device_of(pointer_at(memory)); })
      .def("can_reach",
           [](const QueueNumbers& queue, Address memory) {
             return for_python::can_reach(queue_of(queue), pointer_at(memory));
           })
      .def("is_capturing",
           [](const QueueNumbers& queue) { return for_python::is_capturing(queue_of(queue)); })
      .def("with_relaxed_capture",
           [](const nb::callable& work) {
             for_python::with_relaxed_capture([&] { parking_at_exit(work); });
           })
      .def("watch",
           [](const QueueNumbers& queue) {
             return nb::cpp_function(
                 [is_done = for_python::watch(queue_of(queue))] { return is_done(); });
           })
      .def(
          "synchronize",
          [](const QueueNumbers& queue) { for_python::synchronize(queue_of(queue)); },
          ReleasesGil())
      .def(
          "order_streams",
          [](const QueueNumbers& earlier, const QueueNumbers& later) {
            for_python::order_streams(queue_of(earlier), queue_of(later));
          },
          ReleasesGil());
}

}  // namespace
}  // namespace permuted::python

NB_MODULE(_native, module) {  // NOLINT: the macro's own code
  namespace python = permuted::python;
  PyObject* fault = PyErr_NewExceptionWithDoc(
      "permuted.Error", "A failure that is not bad input, such as a missing driver or daemon.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nanobind::handle(fault);
  module.attr("version") = PERMUTED_VERSION;
  nanobind::register_exception_translator(python::raise_error, fault);
  // Clients live as long as the process.
  nanobind::set_leak_warnings(false);
  module.def("address_of_buffer", python::address_of_buffer);
  module.def("prefer_huge_pages", [](python::Address fresh, std::int64_t bytes) {
    python::prefer_huge_pages(python::pointer_at<void>(fresh), bytes);
  });
  python::bind_dlpack(module);
  python::bind_streams(module);
  python::bind_evaluation(module);
  python::bind_permutes(module);
  python::bind_quantization(module);
  python::bind_calls(module);
  python::bind_records(module);
  python::bind_overrides(module);
  python::bind_pytorch_streams(module);
  python::bind_xla(module);
  python::bind_layouts(module);
  python::bind_kernels(module);
}
