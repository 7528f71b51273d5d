// Puts accelerators into PyTorch's dispatcher, and shows them to Python.
#include <nanobind/stl/tuple.h>

#include "accelerator.hpp"
#include "client/python/native/bindings.hpp"
#include "registration.hpp"

namespace permuted::python {
namespace {

using torch::Functor;
using torch::IntArray;
using torch::KeySet;
using torch::OwnedTensor;
using torch::Slot;
using torch::Tensor;

// A kernel is a plain function, so each accelerator has a fixed place and its own four.
enum Place : std::uint8_t { kForSelfTest, kForHost, kForGpu, kPlaces };
// Never freed, since other threads may call them while the process exits.
std::array<Accelerator*, kPlaces> accelerators{};

template <Place kPlace>
struct KernelsAt {
  static Accelerator& own() { return *std::get<kPlace>(accelerators); }

  static Tensor& copy(Functor /*none*/, KeySet /*keys*/, Tensor& destination, const Tensor& source,
                      bool non_blocking) {
    own().copy(destination, source, non_blocking);
    return destination;
  }
  static Tensor cat(Functor /*none*/, KeySet /*keys*/, const torch::TensorList& inputs,
                    std::int64_t axis) {
    return own().cat(inputs, axis);
  }
  static Tensor flip(Functor /*none*/, KeySet /*keys*/, const Tensor& input, IntArray axes) {
    return own().flip(input, axes);
  }
  static Tensor roll(Functor /*none*/, KeySet /*keys*/, const Tensor& input, IntArray shifts,
                     IntArray axes) {
    const bool are_plain = std::ranges::all_of(
        shifts.values(), [](std::int64_t shift) { return shift > torch::kMostSymbolic; });
    return are_plain ? own().roll(input, shifts, axes)
                     : own().theirs().roll_symbolically(input, shifts, axes);
  }

  static void boxed_copy(Slot* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
    OwnedTensor destination = torch::take_tensor(stack[0]);
    own().copy(*destination, *torch::take_tensor(stack[1]), (stack[2] & 1) != 0);
    stack[0] = torch::as_slot(std::move(destination));
  }
  static void boxed_cat(Slot* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
    const std::vector<OwnedTensor> inputs = torch::take_tensors(stack[0]);
    std::vector<void*> impls;
    impls.reserve(inputs.size());
    for (const OwnedTensor& input : inputs) impls.push_back(input->impl);
    const torch::TensorList list{reinterpret_cast<const Tensor*>(impls.data()), impls.size()};
    stack[0] = torch::as_slot(
        OwnedTensor(new Tensor(own().cat(list, static_cast<std::int64_t>(stack[1])))));
  }
  static void boxed_flip(Slot* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
    stack[0] = torch::as_slot(OwnedTensor(new Tensor(
        own().flip(*torch::take_tensor(stack[0]), IntArray(torch::take_integers(stack[1]))))));
  }
  static void boxed_roll(Slot* stack, std::uint64_t /*arguments*/, std::uint64_t /*results*/) {
    stack[0] = torch::as_slot(OwnedTensor(new Tensor(
        own().roll(*torch::take_tensor(stack[0]), IntArray(torch::take_integers(stack[1])),
                   IntArray(torch::take_integers(stack[2]))))));
  }

  // In the order of kOperatorNames.
  static std::array<torch::Kernel, kOperatorNames.size()> all() {
    return {torch::kernel_of<boxed_copy, copy>(), torch::kernel_of<boxed_cat, cat>(),
            torch::kernel_of<boxed_flip, flip>(), torch::kernel_of<boxed_roll, roll>(true)};
  }
};

// An accelerator, and its registration. Guarded by the GIL.
class Override {
 public:
  Override(Place place, const torch::Kernels& kernels, std::optional<Client> client)
      : place_(place) {
    if (accelerators.at(place) == nullptr)
      accelerators.at(place) = new Accelerator(kernels, std::move(client), place == kForSelfTest);
  }

  void install(const std::string& name_space, const std::vector<std::string>& operators) {
    constexpr std::array kByPlace{KernelsAt<kForSelfTest>::all, KernelsAt<kForHost>::all,
                                  KernelsAt<kForGpu>::all};
    const auto kernels = kByPlace.at(place_)();
    auto library =
        std::make_unique<torch::Library>(name_space.c_str(), place_ == kForGpu ? "CUDA" : "CPU");
    for (std::size_t i = 0; i < kOperatorNames.size(); ++i) {
      if (std::ranges::count(operators, kOperatorNames.at(i)) > 0)
        library->add(kOperatorNames.at(i), kernels.at(i));
    }
    library_ = library.release();
  }

  void uninstall() { delete std::exchange(library_, nullptr); }
  [[nodiscard]] bool is_installed() const { return library_ != nullptr; }
  [[nodiscard]] Accelerator& accelerator() const { return *accelerators.at(place_); }

 private:
  Place place_;
  // Only uninstall() frees it, so that nothing changes under other threads as the process exits.
  torch::Library* library_ = nullptr;
};

// Each is an operator, an outcome, calls and bytes.
std::vector<std::tuple<const char*, const char*, std::int64_t, std::int64_t>> tallies_of(
    const Override& self) {
  std::vector<std::tuple<const char*, const char*, std::int64_t, std::int64_t>> rows;
  for (std::size_t op = 0; op < kOperatorNames.size(); ++op) {
    for (std::size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
      const Decisions::Tally& tally = self.accelerator().decisions().tallies().at(op).at(outcome);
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
  for (const auto& decision : self.accelerator().decisions().all()) {
    if (decision->calls_taken + decision->calls_too_early > 0)
      records.push_back({decision, decision->calls_taken, decision->calls_too_early});
  }
  return records;
}

void bind_records(nb::module_& module) {
  nb::class_<Piece>(module, "Piece")
      .def_ro("permutation", &Piece::permutation)
      .def_prop_ro("is_transpose",
                   [](const Piece& self) { return is_transpose(self.permutation); });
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
                  [](const std::string& library, bool has_named_tensors, std::uint16_t cpu_key,
                     bool is_for_self_test) {
                    const torch::Symbols symbols(library);
                    const torch::Kernels kernels = torch::open_for_host(symbols, has_named_tensors);
                    torch::open_dispatcher(symbols, cpu_key);
                    return Override(is_for_self_test ? kForSelfTest : kForHost, kernels,
                                    std::nullopt);
                  })
      .def_static("for_gpu",
                  [](const std::string& library, const Client& client) {
                    return Override(kForGpu, torch::open_for_gpu(torch::Symbols(library)), client);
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
      .def_prop_ro("sweeps",
                   [](const Override& self) { return self.accelerator().decisions().sweeps(); })
      .def("tallies", tallies_of)
      .def("records", records_of);
}

}  // namespace permuted::python
