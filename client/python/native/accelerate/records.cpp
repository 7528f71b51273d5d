// What reports and profiles see of an accelerator's decisions.
#include "records.hpp"

#include "client/python/native/bindings.hpp"
#include "timeline.hpp"

namespace permuted::python {
namespace {

const char* name_of(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

Outcome lasting_outcome(const Decision& decision) {
  const bool has_failed = decision.trial && decision.trial->verdict() == Trial::Verdict::kOther;
  return has_failed ? Outcome::kOtherBits : decision.outcome;
}

// All that a pack must hold for these calls to be taken.
nb::bytes journal_of(const Record& record) {
  const Decision& decision = *record.decision;
  std::string journal;
  const bool is_transfer = decision.arrays.front().device != decision.arrays.back().device;
  if (lasting_outcome(decision) != Outcome::kTaken || is_transfer) return nb::bytes("");
  for (const Request& request : decision.trial->requests())
    journal += for_python::journal_entry(request);
  for (std::size_t piece = 0; piece < decision.pieces.size(); ++piece)
    journal += for_python::journal_entry(decision.request_of(piece));
  return nb::bytes(journal.data(), journal.size());
}

template <class List>
auto as_vector(const List& list) {
  return std::vector(list.begin(), list.end());
}

}  // namespace

std::vector<Record> records_of(const Decisions& decisions) {
  std::vector<Record> records;
  for (const auto& decision : decisions.all())
    records.push_back({decision, decision->calls_taken, decision->calls_left});
  return records;
}

void bind_records(nb::module_& module) {
  nb::class_<View>(module, "TensorView")
      .def_prop_ro("dtype", [](const View& self) { return std::string(self.type->name); })
      .def_prop_ro("shape", [](const View& self) { return as_vector(self.shape); })
      .def_prop_ro("strides", [](const View& self) { return as_vector(self.strides); })
      .def_prop_ro("pointer", [](const View& self) { return reinterpret_cast<Address>(self.data); })
      .def_prop_ro("bytes",
                   [](const View& self) { return std::min(bytes_of(self), self.span_bytes()); })
      .def_ro("device", &View::device);
  nb::class_<Record>(module, "Record")
      .def_ro("calls_taken", &Record::calls_taken)
      .def_ro("calls_left", &Record::calls_left)
      .def_prop_ro("serial", [](const Record& self) { return self.decision->serial; })
      .def_prop_ro("operator",
                   [](const Record& self) { return kOperatorNames.at(self.decision->form->row); })
      .def_prop_ro("outcome",
                   [](const Record& self) { return name_of(lasting_outcome(*self.decision)); })
      .def_prop_ro("place", [](const Record& self) { return self.decision->place; })
      .def_prop_ro(
          "arrays", [](const Record& self) { return as_vector(self.decision->arrays); },
          nb::rv_policy::move)
      .def_prop_ro(
          "results", [](const Record& self) { return as_vector(self.decision->results); },
          nb::rv_policy::move)
      .def("journal", journal_of);
  using Entry = Timeline::Entry;
  nb::class_<Entry>(module, "TimedCall")
      .def_prop_ro("serial", [](const Entry& self) { return self.decision->serial; })
      .def_prop_ro("outcome", [](const Entry& self) { return name_of(self.outcome); })
      .def_ro("start", &Entry::start)
      .def_ro("seconds", &Entry::seconds)
      .def_ro("was_queued", &Entry::was_queued);
}

}  // namespace permuted::python
