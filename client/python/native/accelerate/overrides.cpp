// Puts accelerators into PyTorch's dispatcher, and shows them to Python.
#include <nanobind/stl/tuple.h>

#include <bit>

#include "client/python/native/bindings.hpp"
#include "kernels.hpp"
#include "records.hpp"

namespace permuted::python {
namespace {

// Never freed.
const nb::callable* find_place = nullptr;

// Autograd's threads run no Python.
std::string place_of_caller() {
  if (PyGILState_GetThisThreadState() == nullptr) return "";
  return parking_at_exit([] {
    const nb::gil_scoped_acquire held;
    return nb::cast<std::string>((*find_place)());
  });
}

// An accelerator, and its registration. Guarded by the GIL.
class Override {
 public:
  Override(Place place, std::optional<Client> client, std::string file_of_verdicts)
      : place_(place) {
    if (accelerator_at(place) == nullptr)
      accelerator_at(place) = new Accelerator(std::move(client), std::move(file_of_verdicts));
  }

  // For each overload to take, the key under which PyTorch has registered its own kernel.
  void install(const std::map<std::string, torch::DispatchKey>& keys) {
    auto library = std::make_unique<torch::Library>("aten", place_ == Place::kGpu ? "CUDA" : "CPU");
    const auto place = static_cast<std::size_t>(place_);
    for (const auto& [form, boxed, unboxed] : all_overloads()) {
      const auto key = keys.find(form->name);
      if (key == keys.end()) continue;
      torch::Kernel& theirs = accelerator().theirs.at(form->index());
      if (theirs.boxed == nullptr) theirs = torch::kernel_of("aten::" + key->first, key->second);
      torch::Kernel ours{nullptr, boxed.at(place), nullptr, nullptr};
      (theirs.unboxed != nullptr ? ours.unboxed : ours.unboxed_for_symbolic_sizes) =
          unboxed.at(place);
      library->add(form->name, ours);
    }
    library_ = library.release();
  }

  void uninstall() { delete std::exchange(library_, nullptr); }
  [[nodiscard]] bool is_installed() const { return library_ != nullptr; }
  [[nodiscard]] Accelerator& accelerator() const { return *accelerator_at(place_); }

 private:
  Place place_;
  // Only uninstall() frees it, so that nothing changes under other threads as the process exits.
  torch::Library* library_ = nullptr;
};

// By overload, the types of its parameters as a schema spells them.
std::map<std::string, std::vector<std::string>> overload_types() {
  std::map<std::string, std::vector<std::string>> types;
  for (const Overload& overload : all_overloads()) {
    for (const torch::Raw& parameter : overload.form->parameters)
      types[overload.form->name].emplace_back(torch::kSchemaTypes.at(parameter.index()));
  }
  return types;
}

// For the self-test: what we read of the tensor with this `_cdata`. Nothing if it has flags.
std::optional<View> read_tensor(Address impl) {
  torch::Optional<torch::Tensor> borrowed{.room = std::bit_cast<std::array<std::byte, 8>>(impl),
                                          .has_value = true};
  const torch::Tensor& tensor = *borrowed.get();
  return torch::has_flags(tensor) ? std::nullopt : torch::view_of(tensor, false);
}

// Each is an operator, an outcome, calls and bytes.
std::vector<std::tuple<const char*, const char*, Int, Int>> tallies_of(const Override& self) {
  std::vector<std::tuple<const char*, const char*, Int, Int>> rows;
  for (std::size_t op = 0; op < kOperatorNames.size(); ++op) {
    for (std::size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
      const Decisions::Tally& tally = self.accelerator().decisions().tallies().at(op).at(outcome);
      if (tally.calls > 0)
        rows.emplace_back(kOperatorNames.at(op), kOutcomeNames.at(outcome), tally.calls,
                          tally.bytes);
    }
  }
  return rows;
}

}  // namespace

void bind_overrides(nb::module_& module) {
  module.def("overload_types", overload_types)
      .def("operator_names", [] { return kOperatorNames; })
      .def("read_tensor", read_tensor)
      .def("cache_directory", for_python::cache_directory);
  nb::class_<Override>(module, "Override")
      .def_static("for_host",
                  [](const std::string& library, int release, bool has_named_tensors,
                     torch::DispatchKey cpu_key, std::string file_of_verdicts) {
                    const torch::Symbols symbols(library);
                    torch::open_for_host(symbols, release, has_named_tensors);
                    torch::open_dispatcher(symbols, cpu_key);
                    return Override(Place::kHost, std::nullopt, std::move(file_of_verdicts));
                  })
      .def_static(
          "for_gpu",
          [](const std::string& library, const Client& client, std::string file_of_verdicts) {
            torch::open_for_gpu(torch::Symbols(library));
            return Override(Place::kGpu, client, std::move(file_of_verdicts));
          })
      .def("install", &Override::install)
      .def("uninstall", &Override::uninstall)
      .def_prop_ro("is_installed", &Override::is_installed)
      .def(
          "set_min_bytes",
          [](const Override& self, std::optional<Int> bytes) {
            self.accelerator().set_min_bytes(bytes.value_or(Accelerator::kOff));
          },
          nb::arg().none())
      .def("start_profile",
           [](const Override& self, const nb::callable& locate) {
             if (find_place == nullptr) find_place = new nb::callable(locate);
             self.accelerator().start_profile(place_of_caller);
           })
      .def(
          "settle", [](const Override& self) { self.accelerator().trials().settle(); },
          ReleasesGil())
      .def("trust_all",
           [](const Override& self, bool trusts) { self.accelerator().trials().trust_all(trusts); })
      .def_prop_ro("forgotten",
                   [](const Override& self) { return self.accelerator().decisions().forgotten(); })
      .def("tallies", tallies_of)
      .def("records",
           [](const Override& self) { return records_of(self.accelerator().decisions()); })
      .def("timeline",
           [](const Override& self) { return self.accelerator().timeline().entries(); });
}

}  // namespace permuted::python
