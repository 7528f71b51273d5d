#include "bindings.hpp"

namespace permuted::python {
namespace {

using Extents = std::vector<std::int64_t>;

Addresses addresses_from(Address destination, const std::vector<Address>& arrays) {
  Addresses addresses(pointer_at(destination), nullptr);
  for (int index = 0; const Address array : arrays)
    addresses.set(operand_of_array(index++), pointer_at(array));
  return addresses;
}

void bind_replay(nb::module_& module) {
  using for_python::Replay;
  using for_python::Step;
  nb::class_<Step>(module, "Step")
      .def_ro("operation", &Step::operation)
      .def_ro("dtype", &Step::dtype)
      .def_ro("operands", &Step::operands)
      .def_ro("input", &Step::input)
      .def_ro("part", &Step::part)
      .def_ro("saturates", &Step::saturates)
      .def_ro("literal", &Step::literal);
  nb::class_<Replay>(module, "Replay")
      .def_ro("steps", &Replay::steps)
      .def_ro("results", &Replay::results)
      .def_ro("dtype", &Replay::dtype);
}

void bind_inputs(nb::class_<Evaluation>& type) {
  type.def("add_array",
           [](Evaluation& self, std::string name, std::string dtype, Extents shape, Extents strides,
              std::int64_t alignment) {
             self.inputs.push_back({std::move(name), std::move(dtype), std::move(shape),
                                    std::move(strides), alignment});
           })
      .def("add_boolean",
           [](Evaluation& self, std::string name, bool value) {
             self.inputs.push_back({.name = std::move(name), .boolean = value});
           })
      .def("add_integer",
           [](Evaluation& self, std::string name, std::int64_t value) {
             self.inputs.push_back({.name = std::move(name), .integer = value});
           })
      .def(
          "add_real",
          [](Evaluation& self, std::string name, double value, std::optional<double> imaginary) {
            self.inputs.push_back(
                {.name = std::move(name), .value = value, .imaginary = imaginary});
          },
          nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace

void bind_evaluation(nb::module_& module) {
  bind_replay(module);
  std::vector<OperandId> ids(kMaxArrays);
  for (int index = 0; index < kMaxArrays; ++index) ids[index] = operand_of_array(index);
  module.attr("ARRAY_IDS") = ids;
  nb::class_<Evaluation> type(module, "Evaluation");
  bind_inputs(type);
  type.def("__init__",
           [](Evaluation* self, std::string expression, std::string dtype) {
             new (self) Evaluation{.expression = std::move(expression),
                                   .destination_dtype = std::move(dtype)};
           })
      .def_rw("shape", &Evaluation::shape)
      .def_rw("destination_strides", &Evaluation::destination_strides)
      .def_rw("destination_alignment", &Evaluation::destination_alignment)
      .def("result_shape", [](const Evaluation& self) { return result_shape(self); })
      .def("result_dtype", result_dtype)
      .def("replay", for_python::replay_of)
      .def("may_overlap",
           [](const Evaluation& self, Address destination, const std::vector<Address>& arrays) {
             return for_python::may_overlap(self, addresses_from(destination, arrays));
           })
      .def(
          "run",
          [](const Evaluation& self, const Client* client, Address destination,
             const std::vector<Address>& arrays, Address stream) {
            for_python::run(self, client, addresses_from(destination, arrays),
                            pointer_at<CUstream_st>(stream));
          },
          nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), ReleasesGil());
}

}  // namespace permuted::python
