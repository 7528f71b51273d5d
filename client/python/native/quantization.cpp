#include "bindings.hpp"
#include "client/api/for_python.hpp"
#include "core/request/quantization_fields.hpp"

namespace permuted::python {
namespace {

void run_quantization(const Quantization& quantization, bool dequantizes, const Client* client,
                      const std::array<Address, kPartIds.size()>& addresses, Address stream) {
  PartPointers pointers;
  std::ranges::transform(addresses, pointers.items.begin(), pointer_at<>);
  quantize_somewhere(quantization, dequantizes, client, pointers[PartId::kValues],
                     quantized_in(pointers), pointer_at<CUstream_st>(stream));
}

}  // namespace

void quantize_somewhere(const Quantization& quantization, bool dequantizes, const Client* client,
                        void* values, const QuantizedPointers& parts, Stream stream) {
  if (client == nullptr) {
    dequantizes ? dequantize_on_host(quantization, values, parts)
                : quantize_on_host(quantization, parts, values);
  } else {
    dequantizes ? client->dequantize(quantization, values, parts, stream)
                : client->quantize(quantization, parts, values, stream);
  }
  for_python::note_call(quantization, dequantizes);
}

void bind_quantization(nb::module_& module) {
  module.attr("PART_NAMES") =
      std::vector<std::string>(kPartNames.items.begin(), kPartNames.items.end());
  nb::class_<QuantizedPart>(module, "QuantizedPart")
      .def_ro("name", &QuantizedPart::name)
      .def_ro("dtype", &QuantizedPart::dtype)
      .def_ro("shape", &QuantizedPart::shape)
      .def_ro("strides", &QuantizedPart::strides)
      .def_ro("bytes", &QuantizedPart::bytes);
  nb::class_<Quantization> type(module, "Quantization");
  for (const QuantizationField& field : kQuantizationFields)
    std::visit([&](auto member) { type.def_rw(field.name.data(), member); }, field.member);
  type.def(nb::init<>())
      .def("parts", quantized_parts)
      .def("run", run_quantization, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
           ReleasesGil());
}

}  // namespace permuted::python
