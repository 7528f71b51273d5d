// Tensor maps, and users' kernels.
#include "bindings.hpp"

namespace permuted::python {
namespace {

using Ints = std::vector<std::int64_t>;

template <class Form>
void add_map_methods(nb::class_<Form> form) {
  form.def("check",
           [](const Form& self, const std::string& arch) {
             std::vector<std::array<std::string, 3>> rules;
             for (const auto& [rule, message, fix] : check_tensor_map(self, arch))
               rules.push_back({rule, message, fix});
             return rules;
           })
      .def("plan", [](const Form& self, const std::string& arch,
                      const std::string& name) { return plan_tensor_map(self, arch, name); })
      .def("encode", [](const Form& self) {
        return nb::bytes(encode_tensor_map(self).opaque, sizeof(TensorMap));
      });
}

void bind_tensor_maps(nb::module_& module) {
  add_map_methods(
      nb::class_<TensorDescriptor>(module, "TensorDescriptor")
          .def(
              "__init__",
              [](TensorDescriptor* self, Address base, Ints shape, Ints strides, Ints block,
                 std::string dtype, std::string padding,
                 std::optional<std::int64_t> swizzle_bytes) {
                new (self) TensorDescriptor{pointer_at(base), std::move(shape), std::move(strides),
                                            std::move(block), std::move(dtype), std::move(padding),
                                            swizzle_bytes};
              },
              nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none()));
  add_map_methods(
      nb::class_<TensorMapArguments>(module, "TensorMapArguments")
          .def("__init__",
               [](TensorMapArguments* self, int type, Address address, Ints dims, Ints strides,
                  Ints box, Ints steps, int interleave, int swizzle, int promotion, int fill) {
                 new (self) TensorMapArguments{type,
                                               pointer_at(address),
                                               std::move(dims),
                                               std::move(strides),
                                               std::move(box),
                                               std::move(steps),
                                               interleave,
                                               swizzle,
                                               promotion,
                                               fill};
               })
          .def("fields", [](const TensorMapArguments& self) {
            return nb::make_tuple(self.data_type, reinterpret_cast<Address>(self.address),
                                  self.dims, self.strides, self.box, self.element_strides,
                                  self.interleave, self.swizzle, self.l2_promotion, self.oob_fill);
          }));
  nb::class_<TensorMapPlan>(module, "TensorMapPlan")
      .def_ro("arguments", &TensorMapPlan::arguments)
      .def_ro("swizzle_bytes", &TensorMapPlan::swizzle_bytes)
      .def_ro("boxes", &TensorMapPlan::boxes)
      .def_ro("shared_layout", &TensorMapPlan::shared_layout)
      .def_ro("shared_bytes", &TensorMapPlan::shared_bytes)
      .def_ro("shared_alignment", &TensorMapPlan::shared_alignment)
      .def_ro("source", &TensorMapPlan::source)
      .def_ro("warnings", &TensorMapPlan::warnings);
}

using Triple = std::array<std::uint32_t, 3>;

void launch(const Function& function, Triple grid, Triple block, std::uint32_t shared_bytes,
            Address stream, const std::vector<nb::bytes>& arguments) {
  std::vector<const void*> values;
  std::vector<std::size_t> sizes;
  for (const nb::bytes& argument : arguments) {
    values.push_back(argument.data());
    sizes.push_back(argument.size());
  }
  const WithoutGil released;
  function.launch_with({{grid[0], grid[1], grid[2]},
                        {block[0], block[1], block[2]},
                        shared_bytes,
                        pointer_at<CUstream_st>(stream)},
                       values.data(), sizes.data(), values.size());
}

}  // namespace

void bind_kernels(nb::module_& module) {
  bind_tensor_maps(module);
  nb::class_<ProgramSource>(module, "ProgramSource")
      .def(nb::init<>())
      .def_static("read", &read_program_source)
      .def_rw("text", &ProgramSource::text)
      .def_rw("headers", &ProgramSource::headers)
      .def_rw("include_directories", &ProgramSource::include_directories)
      .def_rw("name_expressions", &ProgramSource::name_expressions)
      .def_rw("defines", &ProgramSource::defines)
      .def_rw("options", &ProgramSource::options)
      .def_rw("arch", &ProgramSource::arch);
  nb::class_<Function>(module, "Function")
      .def("launch", launch)
      .def_prop_ro("parameter_bytes", &Function::parameter_bytes);
  nb::class_<Program>(module, "Program")
      .def("function", &Program::function, ReleasesGil())
      .def_prop_ro(
          "cubin",
          [](const Program& self) { return nb::bytes(self.cubin().data(), self.cubin().size()); })
      .def_prop_ro("log", &Program::log)
      .def_prop_ro("cache", &Program::cache);
}

}  // namespace permuted::python
