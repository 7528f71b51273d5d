// The way of a call that has been made before: read the arguments, look them up, allocate, launch.
#include <unordered_map>

#include "client/api/for_python.hpp"
#include "core/request/operands.hpp"
#include "signature.hpp"

namespace permuted::python {
namespace {

// Past this many signatures, a table starts afresh.
constexpr std::size_t kMaxSignatures = 4096;

template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  return parking_at_exit([&] { return function(arguments...); });
}

// A call with all but its pointers worked out.
struct BoundCall {
  std::optional<Kernel> kernel;  // On the host there is none,
  Permutation permutation;       // and this is run.
  std::vector<int> operands;     // For each array of the call, in the order of the arguments.
  nb::object allocate;  // Makes the result, given the source. None if the call has an `out`.
  std::int64_t result_bytes;
  nb::object after_write;  // Is given a tuple that holds `out`. May be None.
};

class CallTable {
 public:
  // Both take the arguments of call(). `bind` gives a BoundCall, or else a function that does what
  // `general` does for all calls with this signature.
  CallTable(nb::object bind, nb::object general)
      : bind_(std::move(bind)), general_(std::move(general)) {}

  void add_kind(nb::object type, nb::object read, nb::object is_watched,
                nb::object needs_gradient) {
    const ExchangeApi* exchange = needs_gradient.is_none() ? nullptr : exchange_api_of(type);
    kinds_.emplace_back(std::move(type), ArrayKind{std::move(read), exchange, std::move(is_watched),
                                                   std::move(needs_gradient)});
  }

  nb::object call(nb::handle x, nb::handle order, nb::handle out, const nb::dict& keywords) {
    Signature signature(kinds_);
    if (!parking_at_exit([&] { return read(signature, x, order, out, keywords); }))
      return call_python(general_, x, order, out, keywords);
    const nb::object entry = entry_for(signature.numbers, x, order, out, keywords);
    if (!nb::isinstance<BoundCall>(entry)) return call_python(entry, x, order, out, keywords);
    try {
      return launch(*nb::inst_ptr<BoundCall>(entry), signature);
    } catch (const Error& error) {
      // Such as arrays that overlap, which need a temporary, or a result with a null pointer.
      if (error.code() != Code::kInvalidArgument) throw;
    }
    return call_python(general_, x, order, out, keywords);
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  // Another thread may add a kind while a Signature points at one.
  static constexpr std::size_t kMaxKinds = 16;
  static ArrayKinds with_room() {
    ArrayKinds kinds;
    kinds.reserve(kMaxKinds);
    return kinds;
  }

  static bool read(Signature& signature, nb::handle x, nb::handle order, nb::handle out,
                   const nb::dict& keywords) {
    if (!signature.add_first_array(x) || !signature.add_argument(order) ||
        !signature.add_argument(out))
      return false;
    for (const auto& [name, value] : keywords) {  // NOLINT(readability-use-anyofallof): no range
      if (!signature.add_argument(name) || !signature.add_argument(value)) return false;
    }
    return true;
  }

  nb::object entry_for(const std::string& numbers, nb::handle x, nb::handle order, nb::handle out,
                       const nb::dict& keywords) {
    if (const auto found = entries_.find(numbers); found != entries_.end()) return found->second;
    nb::object entry = call_python(bind_, x, order, out, keywords);
    if (entries_.size() >= kMaxSignatures) std::exchange(entries_, {});
    entries_.emplace(numbers, entry);
    return entry;
  }

  static nb::object launch(const BoundCall& call, const Signature& signature) {
    Pointers pointers;
    nb::object result;
    for (std::size_t i = 0; i < signature.arrays.size(); ++i) {
      kOperands.at(call.operands.at(i)).set_address(pointers, signature.arrays[i].pointer);
      if (call.operands[i] == kDestination) result = nb::borrow(signature.arrays[i].object);
    }
    if (!call.allocate.is_none()) {
      result = call_python(call.allocate, signature.arrays.front().object);
      pointers.destination = signature.pointer_of(result, call.result_bytes);
    }
    {
      const WithoutGil released;
      call.kernel ? call.kernel->launch(pointers, signature.stream)
                  : permute_on_host(call.permutation, pointers);
    }
    if (!call.after_write.is_none()) call_python(call.after_write, nb::make_tuple(result));
    return result;
  }

  nb::object bind_;
  nb::object general_;
  ArrayKinds kinds_ = with_room();
  std::unordered_map<std::string, nb::object> entries_;  // Guarded by the GIL.
};

}  // namespace

void bind_calls(nb::module_& module) {
  nb::class_<BoundCall>(module, "BoundCall")
      .def(
          "__init__",
          [](BoundCall* self, const Client* client, const Permutation& permutation,
             std::vector<int> operands, nb::object allocate, std::int64_t result_bytes,
             nb::object after_write) {
            if (client == nullptr) result_shape(permutation);
            for_python::note_call(permutation);
            new (self) BoundCall{
                client != nullptr ? std::optional(ClientAccess::rising_kernel(*client, permutation))
                                  : std::nullopt,
                client != nullptr ? Permutation() : permutation,
                std::move(operands),
                std::move(allocate),
                result_bytes,
                std::move(after_write)};
          },
          nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  nb::class_<CallTable>(module, "CallTable")
      .def(nb::init<nb::object, nb::object>())
      .def("add_kind", &CallTable::add_kind, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("call", &CallTable::call, nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg())
      .def("__len__", &CallTable::size);
}

}  // namespace permuted::python
