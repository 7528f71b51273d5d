// The way of a call that has been made before: read the arguments, look them up, allocate, launch.
#include <bit>

#include "core/base/call_table.hpp"
#include "huge_pages.hpp"
#include "signature.hpp"

namespace permuted::python {
namespace {

template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  return parking_at_exit([&] { return function(arguments...); });
}

// An array that a call makes. It is allocate(the call's first array).
struct Fresh {
  OperandId operand;
  nb::object allocate;
  std::int64_t bytes;
  std::vector<std::int64_t> strides;  // Empty means dense.
};

// A call with all but its pointers worked out.
struct BoundCall {
  const Client* client;  // Null on the host. Clients live as long as the process.
  Request request;
  std::vector<OperandId> operands;  // For each array of the call, in the order of the arguments.
  std::vector<OperandId> written;   // Those among them that it writes.
  std::vector<Fresh> fresh;
  nb::object after_write;  // Is given a tuple of the written ones. May be None.
  nb::object finish;  // Makes the result of the written and the fresh ones. None if there is one.
  std::optional<int> clears_skipped_pages_on{};     // A GPU.
  std::optional<for_python::BoundRequest> bound{};  // Set once, under the GIL.
};

// Puts the value into the input's own number. Returns whether any bit changed.
template <class Number>
bool changes(std::optional<Number>& own, Number value) {
  return std::bit_cast<std::int64_t>(*std::exchange(own, value)) !=
         std::bit_cast<std::int64_t>(value);
}

// Nothing if the keywords hold the numbers that the request has.
std::optional<Request> with_other_numbers(const Request& request, const nb::dict& keywords) {
  const auto* evaluation = std::get_if<Evaluation>(&request);
  if (evaluation == nullptr) return std::nullopt;
  std::optional<Request> changed;
  for (std::size_t i = 0; const auto& [name, value] : keywords) {
    const Evaluation::Input& bound = evaluation->inputs.at(i++);
    Evaluation::Input now{
        .value = bound.value, .imaginary = bound.imaginary, .integer = bound.integer};
    bool differs = now.integer && changes(now.integer, nb::cast<std::int64_t>(value));
    differs |= now.value && changes(now.value, PyComplex_RealAsDouble(value.ptr()));
    differs |= now.imaginary && changes(now.imaginary, PyComplex_ImagAsDouble(value.ptr()));
    if (!differs) continue;
    now.name = bound.name;
    if (!changed) changed = request;
    std::get<Evaluation>(*changed).inputs[i - 1] = std::move(now);
  }
  return changed;
}

class Calls {
 public:
  // Both take the arguments of call(). `bind` gives a BoundCall, or else a function that does what
  // `general` does for all calls with this signature.
  Calls(nb::object bind, nb::object general)
      : bind_(std::move(bind)), general_(std::move(general)) {}

  void add_kind(nb::object type, nb::object read, nb::object is_watched,
                nb::object needs_gradient) {
    const ExchangeApi* exchange = needs_gradient.is_none() ? nullptr : exchange_api_of(type);
    kinds_.emplace_back(std::move(type), ArrayKind{std::move(read), exchange, std::move(is_watched),
                                                   std::move(needs_gradient)});
  }

  // `x` is an array, or None for an Evaluation, whose inputs are the keywords.
  nb::object call(nb::handle x, nb::handle order, nb::handle out, const nb::dict& keywords) {
    Signature signature(kinds_);
    if (!parking_at_exit([&] { return read(signature, x, order, out, keywords); }))
      return call_python(general_, x, order, out, keywords);
    const nb::object entry = entry_for(signature.numbers, x, order, out, keywords);
    if (!nb::isinstance<BoundCall>(entry)) return call_python(entry, x, order, out, keywords);
    try {
      return launch(*nb::inst_ptr<BoundCall>(entry), signature, keywords);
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
    if (!signature.add_argument(x) || !signature.add_argument(order) ||
        !signature.add_argument(out))
      return false;
    for (const auto& [name, value] : keywords) {  // NOLINT(readability-use-anyofallof): no range
      if (!signature.add_argument(name) ||
          !(x.is_none() ? signature.add_input(value) : signature.add_argument(value)))
        return false;
    }
    return !signature.arrays.empty() && (x.is_none() || signature.arrays[0].object.is(x));
  }

  nb::object entry_for(const std::string& numbers, nb::handle x, nb::handle order, nb::handle out,
                       const nb::dict& keywords) {
    if (const std::shared_ptr<nb::object> found = entries_.find(numbers)) return *found;
    return *entries_.add(numbers,
                         std::make_shared<nb::object>(call_python(bind_, x, order, out, keywords)));
  }

  static nb::object launch(BoundCall& call, const Signature& signature, const nb::dict& keywords) {
    Addresses addresses;
    nb::list results;
    for (std::size_t i = 0; i < signature.arrays.size(); ++i) {
      addresses.set(call.operands.at(i), signature.arrays[i].pointer);
      if (std::ranges::count(call.written, call.operands[i]) > 0)
        results.append(signature.arrays[i].object);
    }
    const nb::object written = call.written.empty() ? nb::object() : nb::tuple(results);
    for (const auto& [operand, allocate, bytes, strides] : call.fresh) {
      const nb::object made = call_python(allocate, signature.arrays.front().object);
      addresses.set(operand, signature.pointer_of(made, bytes, strides));
      if (call.client == nullptr) prefer_huge_pages(addresses[operand], bytes);
      results.append(made);
    }
    if (!call.bound) {
      for_python::BoundRequest bound(call.request, call.client, addresses);
      if (const std::optional<int> device = call.clears_skipped_pages_on)
        bound.clear_skipped_pages(call.request, *device);
      call.bound = std::move(bound);
    }
    {
      const std::optional<Request> changed = with_other_numbers(call.request, keywords);
      const WithoutGil released;
      changed ? for_python::run(*changed, call.client, addresses, signature.stream)
              : call.bound->run(addresses, signature.stream);
    }
    if (written.is_valid() && !call.after_write.is_none()) call_python(call.after_write, written);
    return call.finish.is_none() ? nb::object(results[0]) : call_python(call.finish, results);
  }

  nb::object bind_;
  nb::object general_;
  ArrayKinds kinds_ = with_room();
  CallTable<std::string, nb::object> entries_;  // Guarded by the GIL.
};

}  // namespace

void bind_calls(nb::module_& module) {
  nb::class_<Fresh>(module, "Fresh")
      .def(nb::init<OperandId, nb::object, std::int64_t, std::vector<std::int64_t>>());
  nb::class_<BoundCall>(module, "BoundCall")
      .def(nb::init<const Client*, Request, std::vector<OperandId>, std::vector<OperandId>,
                    std::vector<Fresh>, nb::object, nb::object>(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def_rw("clears_skipped_pages_on", &BoundCall::clears_skipped_pages_on);
  nb::class_<Calls>(module, "CallTable")
      .def(nb::init<nb::object, nb::object>())
      .def("add_kind", &Calls::add_kind, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("call", &Calls::call, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("__len__", &Calls::size);
}

}  // namespace permuted::python
