#include "bindings.hpp"

namespace permuted::python {
namespace {

using Ints = std::vector<std::int64_t>;

// Runs Python's signal handlers, so that Ctrl-C ends a wait.
void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_permutation(nb::module_& module) {
  nb::class_<Permutation>(module, "Permutation")
      .def("__init__",
           [](Permutation* self, std::string dtype, Ints shape, Ints strides) {
             new (self) Permutation{.dtype = std::move(dtype),
                                    .shape = std::move(shape),
                                    .source_strides = std::move(strides)};
           })
      .def_rw("axes", &Permutation::axes)
      .def_rw("pattern", &Permutation::pattern)
      .def_rw("sizes", &Permutation::sizes)
      .def_rw("destination_strides", &Permutation::destination_strides)
      .def_rw("source_alignment", &Permutation::source_alignment)
      .def_rw("source_layout", &Permutation::source_layout)
      .def_rw("destination_layout", &Permutation::destination_layout)
      .def("result_shape", &result_shape)
      .def("may_overlap",
           [](const Permutation& self, Address destination, Address source) {
             return may_overlap(self, pointer_at(destination), pointer_at(source));
           })
      .def(
          "run_on_host",
          [](const Permutation& self, Address destination, Address source) {
            permute_on_host(self, pointer_at(destination), pointer_at(source));
          },
          ReleasesGil());
}

}  // namespace

void bind_permutes(nb::module_& module) {
  bind_permutation(module);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("strategy", &Explanation::strategy)
      .def_ro("predicted_share", &Explanation::predicted_share)
      .def_ro("text", &Explanation::text);
  nb::class_<Kernel>(module, "Kernel")
      .def(
          "launch",
          [](const Kernel& self, Address destination, Address source, Address stream) {
            self.launch(pointer_at(destination), pointer_at(source),
                        pointer_at<CUstream_st>(stream));
          },
          ReleasesGil());
  nb::class_<Client>(module, "Client")
      .def(
          "__init__",
          [](Client* self, std::optional<int> device, std::string nvrtc) {
            new (self) Client(
                {.device = device, .nvrtc = std::move(nvrtc), .while_waiting = check_signals});
          },
          nb::arg().none(), nb::arg())
      .def(
          "launch",
          [](const Client& self, const Permutation& permutation, Address destination,
             Address source, Address stream) {
            self.launch(permutation, pointer_at(destination), pointer_at(source),
                        pointer_at<CUstream_st>(stream));
          },
          ReleasesGil())
      .def(
          "prepare",
          [](const Client& self, const Permutation& permutation,
             const std::vector<std::array<std::int64_t, 3>>& ranges) {
            std::vector<ExtentRange> list;
            list.reserve(ranges.size());
            for (const auto& [axis, first, last] : ranges) list.push_back({axis, first, last});
            self.prepare(permutation, list);
          },
          ReleasesGil())
      .def("kernel", &Client::kernel, ReleasesGil())
      .def("explain", &Client::explain, ReleasesGil())
      .def("compile", &Client::compile, ReleasesGil());
}

}  // namespace permuted::python
