#include <algorithm>

#include "bindings.hpp"

namespace permuted::python {
namespace {

using Ints = std::vector<std::int64_t>;

// Runs Python's signal handlers, so that Ctrl-C ends a wait.
void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// The pool is the one axis of the result that follows destination_extent.
void take_pool_from(Permutation& permutation, const Ints& shape) {
  std::optional<std::int64_t>& extent = permutation.pages.value().destination_extent;
  extent = 0;
  const Ints without = result_shape(permutation);
  extent = 1;
  const auto axis = static_cast<std::size_t>(
      std::ranges::mismatch(without, result_shape(permutation)).in1 - without.begin());
  if (axis < shape.size()) extent = shape[axis];
}

void bind_parts(nb::module_& module) {
  nb::class_<Operand>(module, "Operand")
      .def(nb::init<std::optional<double>, std::string, Ints, Ints>(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg());
  nb::class_<Pages>(module, "Pages")
      .def(nb::init<std::int64_t, std::int64_t, std::string, std::string>());
  nb::class_<Pointers>(module, "Pointers")
      .def("__init__", [](Pointers* self, const std::vector<Address>& destinations,
                          const std::vector<Address>& sources,
                          const std::array<Address, 4>& operands, bool is_list) {
        new (self) Pointers{pointer_at(destinations.at(0)), pointer_at(sources.at(0)),
                            pointer_at(operands[0]),        pointer_at(operands[1]),
                            pointer_at(operands[2]),        pointer_at(operands[3])};
        if (!is_list) return;
        std::ranges::transform(destinations, std::back_inserter(self->destinations),
                               pointer_at<void>);
        std::ranges::transform(sources, std::back_inserter(self->sources), pointer_at<void>);
      });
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
      .def_rw("source_strides", &Permutation::source_strides)
      .def_rw("destination_dtype", &Permutation::destination_dtype)
      .def_rw("scale", &Permutation::scale)
      .def_rw("bias", &Permutation::bias)
      .def_rw("conjugates", &Permutation::conjugates)
      .def_rw("saturates", &Permutation::saturates)
      .def_rw("padded_shape", &Permutation::padded_shape)
      .def_rw("fill", &Permutation::fill)
      .def_rw("pages", &Permutation::pages)
      .def_rw("list_length", &Permutation::list_length)
      .def_rw("in_place", &Permutation::in_place)
      .def("take_pool_from", take_pool_from)
      .def("may_overlap", may_overlap)
      .def("run_on_host", nb::overload_cast<const Permutation&, const Pointers&>(permute_on_host),
           ReleasesGil());
}

}  // namespace

void bind_permutes(nb::module_& module) {
  bind_parts(module);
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
          [](const Client& self, const Permutation& permutation, const Pointers& pointers,
             Address stream) {
            self.launch(permutation, pointers, pointer_at<CUstream_st>(stream));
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
