#include <algorithm>

#include "bindings.hpp"
#include "core/request/fields.hpp"
#include "core/request/operands.hpp"

namespace permuted::python {
namespace {

using Ints = std::vector<std::int64_t>;

// Runs Python's signal handlers, so that Ctrl-C ends a wait.
void check_signals() {
  const PyGILState_STATE state = parking_at_exit(PyGILState_Ensure);
  std::optional<nb::python_error> error;
  if (parking_at_exit(PyErr_CheckSignals) != 0) error.emplace();
  PyGILState_Release(state);
  if (error) throw *std::move(error);
}

// The pool is the one axis of the result that follows destination_extent.
void take_pool_from(Permutation& permutation, const Ints& shape) {
  std::optional<std::int64_t>& extent = permutation.pages.value().destination_extent;
  extent = 0;
  const Ints without = for_python::shape_of_result(permutation);
  extent = 1;
  const auto axis = static_cast<std::size_t>(
      std::ranges::mismatch(without, for_python::shape_of_result(permutation)).in1 -
      without.begin());
  if (axis < shape.size()) extent = shape[axis];
}

using Plannable = std::variant<Permutation, Evaluation>;

void prepare_ranges(const Client& client, const Plannable& example,
                    const std::vector<std::array<std::int64_t, 3>>& ranges) {
  std::vector<ExtentRange> list;
  list.reserve(ranges.size());
  for (const auto& [axis, first, last] : ranges) list.push_back({axis, first, last});
  std::visit([&](const auto& each) { client.prepare(each, list); }, example);
}

Explanation explain_on(const Client& client, const Plannable& example, const std::string& arch) {
  return std::visit([&](const auto& each) { return client.explain(each, arch); }, example);
}

void bind_parts(nb::module_& module) {
  nb::class_<Operand>(module, "Operand")
      .def(nb::init<std::optional<double>, std::string, Ints, Ints>(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg());
  nb::class_<Pages>(module, "Pages")
      .def(nb::init<std::int64_t, std::int64_t, std::string, std::string>());
  nb::class_<Addresses>(module, "Pointers")
      .def("__init__",
           [](Addresses* self, const std::array<std::vector<Address>, kOperands.size()>& by_row,
              bool is_list) {
             new (self) Addresses;
             for (std::size_t i = 0; i < by_row.size(); ++i) {
               const OperandId id = kOperands[i].id;
               for (const Address address : by_row[i]) {
                 is_list&& id < kSides ? self->add_to_list(id, pointer_at(address))
                                       : self->set(id, pointer_at(address));
               }
             }
           });
}

// The package makes its keyword options from these.
void bind_tables(nb::module_& module) {
  std::vector<std::pair<std::string, std::string>> plain;
  std::vector<std::pair<std::string, std::string>> factors;
  std::vector<std::string> page_indices;
  for (const RequestField& field : kRequestFields) {
    if (!field.option.empty()) plain.emplace_back(field.option, field.name);
  }
  for (const OperandRow& row : kFactorRows) factors.emplace_back(row.option, row.name);
  for (const OperandRow& row : kPageIndexRows) page_indices.emplace_back(row.option);
  std::vector<OperandId> ids(kOperands.size());
  std::ranges::transform(kOperands, ids.begin(), &OperandRow::id);
  module.attr("OPERAND_IDS") = ids;
  module.attr("PLAIN_OPTIONS") = plain;
  module.attr("FACTOR_OPTIONS") = factors;
  module.attr("PAGE_INDEX_OPTIONS") = page_indices;
}

void bind_permutation(nb::module_& module) {
  nb::class_<Permutation> type(module, "Permutation");
  for (const RequestField& field : kRequestFields)
    std::visit([&](auto member) { type.def_rw(field.name.data(), member); }, field.member);
  type.def("__init__",
           [](Permutation* self, std::string dtype, Ints shape, Ints strides) {
             new (self) Permutation{.dtype = std::move(dtype),
                                    .shape = std::move(shape),
                                    .source_strides = std::move(strides)};
           })
      .def("result_shape", &for_python::shape_of_result)
      .def("check", [](const Permutation& self) { result_shape(self); })
      .def("take_pool_from", take_pool_from)
      .def("may_overlap",
           [](const Permutation& self, const Addresses& addresses) {
             return for_python::may_overlap(self, addresses);
           })
      .def(
          "run_on_host",
          [](const Permutation& self, const Addresses& pointers) {
            for_python::run(self, nullptr, pointers, nullptr);
          },
          ReleasesGil());
}

}  // namespace

void bind_permutes(nb::module_& module) {
  bind_parts(module);
  bind_tables(module);
  bind_permutation(module);
  module.def(
      "set_host_threads", set_host_threads, nb::arg("count"),
      "How many threads work on host memory may use. 0, the default, means all usable cores.");
  module.def("host_threads", host_threads, "How many threads a call from this one would use.");
  module.def("parse_pattern", for_python::parse_pattern);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("strategy", &Explanation::strategy)
      .def_ro("predicted_share", &Explanation::predicted_share)
      .def_ro("text", &Explanation::text);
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
          [](const Client& self, const Permutation& permutation, const Addresses& pointers,
             Address stream) {
            for_python::run(permutation, &self, pointers, pointer_at<CUstream_st>(stream));
          },
          ReleasesGil())
      .def("prepare", prepare_ranges, ReleasesGil())
      .def("settle", &Client::settle, ReleasesGil())
      .def("explain", explain_on, ReleasesGil())
      .def("compile", &Client::compile, ReleasesGil());
}

}  // namespace permuted::python
