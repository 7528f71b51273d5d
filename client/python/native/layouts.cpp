#include "bindings.hpp"

// NOLINTBEGIN(misc-no-recursion): one level for each of nesting
namespace permuted::python {
namespace {

// Deeper than any Layout allows, so that its own error is the one that users see.
constexpr int kMaxDepth = 64;

IntTuple from_python(nb::handle value, int depth = 0) {
  if (!nb::isinstance<nb::tuple>(value)) {
    const nb::object number = nb::steal(PyNumber_Index(value.ptr()));
    const std::int64_t integer = number.is_valid() ? PyLong_AsLongLong(number.ptr()) : 0;
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return integer;
  }
  if (depth == kMaxDepth) throw nb::value_error("layout: it is nested too deeply");
  std::vector<IntTuple> items;
  for (const nb::handle item : value) items.push_back(from_python(item, depth + 1));
  return IntTuple(std::move(items));
}

nb::object to_python(const IntTuple& tuple) {
  if (!tuple.is_tuple()) return nb::int_(tuple.value());
  nb::list items;
  for (const IntTuple& item : tuple.items()) items.append(to_python(item));
  return nb::tuple(items);
}

void bind_types(nb::module_& module) {
  nb::class_<Layout>(module, "Layout")
      .def("__init__",
           [](Layout* self, nb::handle shape, nb::handle stride) {
             new (self) Layout(from_python(shape), from_python(stride));
           })
      .def_prop_ro("shape", [](const Layout& self) { return to_python(self.shape()); })
      .def_prop_ro("stride", [](const Layout& self) { return to_python(self.stride()); });
  nb::class_<Swizzle>(module, "Swizzle")
      .def(nb::init<int, int, int>())
      .def_prop_ro(
          "fields",
          [](const Swizzle& self) { return std::array{self.bits(), self.base(), self.shift()}; })
      .def("size", &Swizzle::size)
      .def("bytes_to_elements", &Swizzle::bytes_to_elements);
  nb::class_<ComposedLayout>(module, "ComposedLayout")
      .def(nb::init<Layout>())
      .def(nb::init<Swizzle, std::int64_t, Layout>())
      .def(nb::init<Layout, std::int64_t, Layout>())
      .def_prop_ro("outer", &ComposedLayout::outer, nb::rv_policy::copy)
      .def_prop_ro("offset", &ComposedLayout::offset)
      .def_prop_ro("inner", &ComposedLayout::inner)
      .def("cosize", &ComposedLayout::cosize)
      .def("to_svg", &to_svg);
}

}  // namespace

void bind_layouts(nb::module_& module) {
  bind_types(module);
  module.def("coalesce", &coalesce)
      .def("composition", &composition)
      .def("complement", &complement)
      .def("right_inverse", &right_inverse)
      .def("left_inverse", &left_inverse)
      .def("logical_divide", &logical_divide)
      .def("logical_product", &logical_product)
      .def("parse_layout", [](const std::string& text) { return parse_layout(text).layout; });
}

}  // namespace permuted::python
// NOLINTEND(misc-no-recursion)
