#include "bindings.hpp"
#include "core/request/quantization_fields.hpp"

namespace permuted::python {
namespace {

void run_quantization(const Quantization& quantization, bool dequantizes, const Client* client,
                      const std::array<Address, kPartIds.size()>& addresses, Address stream) {
  Addresses placed;
  for (OperandId id = 0; const Address address : addresses) placed.set(id++, pointer_at(address));
  for_python::run(Quantizing{quantization, dequantizes}, client, placed,
                  pointer_at<CUstream_st>(stream));
}

}  // namespace

void bind_quantization(nb::module_& module) {
  module.attr("PART_NAMES") =
      std::vector<std::string>(kPartNames.items.begin(), kPartNames.items.end());
  nb::class_<QuantizedPart>(module, "QuantizedPart")
      .def_ro("name", &QuantizedPart::name)
      .def_ro("dtype", &QuantizedPart::dtype)
      .def_ro("shape", &QuantizedPart::shape)
      .def_ro("strides", &QuantizedPart::strides)
      .def_ro("bytes", &QuantizedPart::bytes);
  nb::class_<Quantizing>(module, "Quantizing").def(nb::init<Quantization, bool>());
  nb::class_<Quantization> type(module, "Quantization");
  for (const QuantizationField& field : kQuantizationFields)
    std::visit([&](auto member) { type.def_rw(field.name.data(), member); }, field.member);
  type.def(nb::init<>())
      .def("parts", quantized_parts)
      .def("run", run_quantization, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
           ReleasesGil());
}

}  // namespace permuted::python
