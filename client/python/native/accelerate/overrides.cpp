// Puts accelerators into PyTorch's dispatcher, and shows them to Python.
#include <nanobind/stl/tuple.h>

#include "client/python/native/bindings.hpp"
#include "accelerator.hpp"

namespace permuted::python {
namespace {

using torch::Slot;

// A boxed kernel is a plain function, so each accelerator has a fixed place and its own four.
enum Place : std::uint8_t { kForSelfTest, kForHost, kForGpu, kPlaces };
// Never freed, since other threads may call them while the process exits.
std::array<Accelerator*, kPlaces> accelerators{};

template <Place kPlace>
constexpr std::array<torch::BoxedKernel, kOperatorNames.size()> kBoxedKernels{
    [](Slot* stack, std::uint64_t, std::uint64_t) {
      torch::OwnedTensor destination = torch::take_tensor(stack[0]);
      const bool non_blocking = (stack[2] & 1) != 0;
      accelerators[kPlace]->copy(*destination, *torch::take_tensor(stack[1]), non_blocking);
      stack[0] = torch::as_slot(std::move(destination));
    },
    [](Slot* stack, std::uint64_t, std::uint64_t) {
      const auto axis = static_cast<std::int64_t>(stack[1]);
      stack[0] = torch::as_slot(accelerators[kPlace]->cat(torch::take_tensors(stack[0]), axis));
    },
    [](Slot* stack, std::uint64_t, std::uint64_t) {
      stack[0] = torch::as_slot(
          accelerators[kPlace]->flip(torch::take_tensor(stack[0]), torch::take_integers(stack[1])));
    },
    [](Slot* stack, std::uint64_t, std::uint64_t) {
      stack[0] = torch::as_slot(accelerators[kPlace]->roll(torch::take_tensor(stack[0]),
                                                           torch::take_integers(stack[1]),
                                                           torch::take_integers(stack[2])));
    }};

// An accelerator, and its registration. Guarded by the GIL.
class Override {
 public:
  Override(Place place, const torch::Kernels& kernels, std::optional<Client> client) : place_(place) {
    if (accelerators.at(place) == nullptr)
      accelerators.at(place) = new Accelerator(kernels, std::move(client));
  }

  void install(const std::string& name_space, const std::vector<std::string>& operators) {
    constexpr std::array kKernelsByPlace{kBoxedKernels<kForSelfTest>, kBoxedKernels<kForHost>,
                                         kBoxedKernels<kForGpu>};
    auto library =
        std::make_unique<torch::Library>(name_space.c_str(), place_ == kForGpu ? "CUDA" : "CPU");
    for (std::size_t i = 0; i < kOperatorNames.size(); ++i) {
      if (std::ranges::count(operators, kOperatorNames.at(i)) > 0)
        library->add(kOperatorNames.at(i), kKernelsByPlace.at(place_).at(i));
    }
    library_ = library.release();
  }

  void uninstall() { delete std::exchange(library_, nullptr); }
  [[nodiscard]] bool is_installed() const { return library_ != nullptr; }
  [[nodiscard]] Accelerator& accelerator() const { return *accelerators.at(place_); }

 private:
  Place place_;
  // Only uninstall() frees it, since that is not safe while another thread calls the operators.
  torch::Library* library_ = nullptr;
};

// Each is an operator, an outcome, calls and bytes.
std::vector<std::tuple<const char*, const char*, std::int64_t, std::int64_t>> tallies_of(
    const Override& self) {
  std::vector<std::tuple<const char*, const char*, std::int64_t, std::int64_t>> rows;
  for (std::size_t op = 0; op < kOperatorNames.size(); ++op) {
    for (std::size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
      const Ledger::Tally& tally = self.accelerator().ledger().tallies().at(op).at(outcome);
      rows.emplace_back(kOperatorNames.at(op), kOutcomeNames.at(outcome), tally.calls, tally.bytes);
    }
  }
  return rows;
}

// A Decision that has had calls, as it stands now.
struct Record {
  std::shared_ptr<const Decision> decision;
  std::int64_t calls_taken;
  std::int64_t calls_too_early;
};

std::vector<Record> records_of(const Override& self) {
  std::vector<Record> records;
  for (const auto& decision : self.accelerator().ledger().decisions()) {
    if (decision->calls_taken + decision->calls_too_early > 0)
      records.push_back({decision, decision->calls_taken, decision->calls_too_early});
  }
  return records;
}

void bind_records(nb::module_& module) {
  nb::class_<Piece>(module, "Piece")
      .def_ro("permutation", &Piece::permutation)
      .def_prop_ro("run", [](const Piece& self) { return run_of(self.permutation); });
  nb::class_<Record>(module, "Record")
      .def_ro("calls_taken", &Record::calls_taken)
      .def_ro("calls_too_early", &Record::calls_too_early)
      .def_prop_ro("serial", [](const Record& self) { return self.decision->serial; })
      .def_prop_ro("operator",
                   [](const Record& self) {
                     return kOperatorNames.at(static_cast<std::size_t>(self.decision->op));
                   })
      .def_prop_ro("device", [](const Record& self) { return self.decision->device; })
      .def_prop_ro("bytes", [](const Record& self) { return self.decision->bytes; })
      .def_prop_ro("shape", [](const Record& self) { return self.decision->result_shape; })
      .def_prop_ro(
          "pieces", [](const Record& self) { return self.decision->pieces; }, nb::rv_policy::move);
}

}  // namespace

void bind_overrides(nb::module_& module) {
  bind_records(module);
  nb::class_<Override>(module, "Override")
      .def_static("for_host",
                  [](const std::string& library, bool has_named_tensors, bool is_for_self_test) {
                    return Override(is_for_self_test ? kForSelfTest : kForHost,
                                    torch::open_for_host(library, has_named_tensors), std::nullopt);
                  })
      .def_static("for_gpu",
                  [](const std::string& library, const Client& client) {
                    return Override(kForGpu, torch::open_for_gpu(library), client);
                  })
      .def("install", &Override::install)
      .def("uninstall", &Override::uninstall)
      .def_prop_ro("is_installed", &Override::is_installed)
      .def(
          "set_min_bytes",
          [](const Override& self, std::optional<std::int64_t> bytes) {
            self.accelerator().set_min_bytes(bytes.value_or(Accelerator::kOff));
          },
          nb::arg().none())
      .def("tallies", tallies_of)
      .def("records", records_of);
}

}  // namespace permuted::python
