#include "accelerator.hpp"

#include "client/python/native/huge_pages.hpp"
#include "wins.hpp"

namespace permuted::python {
namespace {

// A profile leaves one in so many of a signature's calls to PyTorch.
constexpr Int kCallsForEachTimed = 16;

// Arithmetic may read the very view that it writes. PyTorch has errors for some other overlaps.
bool overlaps(const Decision& decision, const Call& call) {
  const View* written = call.written();
  if (written == nullptr) return false;
  const bool may_be_input = std::holds_alternative<Evaluation>(decision.request_of(0));
  return std::ranges::any_of(call.arrays, [&](const View& input) {
    const bool is_same = input.data == written->data && input.type == written->type &&
                         input.shape == written->shape && input.strides == written->strides;
    return &input != written && !(is_same && may_be_input) &&
           input.data < written->data + written->span_bytes() &&
           written->data < input.data + input.span_bytes();
  });
}

// If it fails, PyTorch does the call anew. So a broken GPU gives the error that users know.
Outcome launch(const Decision& decision, const Call& call, torch::Results& results) {
  boost::container::small_vector<std::byte*, 8> memory;
  for (const View& array : call.arrays) memory.push_back(array.data);
  if (const View* written = call.written()) memory.push_back(written->data);
  for (std::size_t i = 0; call.written() == nullptr && i < decision.results.size(); ++i) {
    const View& like = decision.results[i];
    memory.push_back(torch::data_of(results.at(i) = torch::empty_like(like)));
    if (like.device == torch::kHost) prefer_huge_pages(memory.back(), like.span_bytes());
  }
  try {
    const bool is_on_host = call.device() == torch::kHost;
    const Stream stream = is_on_host ? nullptr : torch::current_stream(call.device());
    for (std::size_t i = 0; i < decision.pieces.size(); ++i) {
      const Piece& piece = decision.pieces[i];
      const Addresses addresses = piece.addresses_in({memory.data(), memory.size()});
      if (is_on_host) {
        for_python::run_on_host(piece.request, addresses, torch::host_threads());
      } else if (call.is_transfer()) {
        for_python::transfer(piece.request, addresses, queue_of(call.on_device()),
                             torch::host_threads());
      } else {
        decision.kernels[i].launch(addresses, stream);
      }
    }
  } catch (const Error&) {
    return Outcome::kIrregular;
  }
  return Outcome::kTaken;
}

}  // namespace

torch::Results Accelerator::call(const Form& form, torch::KeySet keys, torch::Raws raws,
                                 Glance glance) {
  Call call{&form};
  Outcome outcome = read_arguments(raws, call);
  std::shared_ptr<Decision> decision;
  std::optional<Timeline::Instant> start;
  if (outcome == Outcome::kTaken) {
    decision = decision_for(call, glance);
    outcome = decision ? readiness_of(*decision, call) : Outcome::kFirstCall;
    if (locator_ != nullptr) start = timeline_.now(call.on_device());
  }
  torch::Results results;
  if (outcome == Outcome::kTaken) outcome = launch(*decision, call, results);
  decisions_.count(form, outcome, glance.bytes);
  if (outcome != Outcome::kTaken) {
    const StandingBy standing_by(outcome == Outcome::kFirstCall || outcome == Outcome::kCompiling ||
                                 outcome == Outcome::kTimed);
    results = form.call(theirs[form.index()], keys, raws);
  }
  if (start && decision) timeline_.add({decision, outcome}, *start, call);
  if (outcome == Outcome::kFirstCall) decision = learn(call, glance, results);
  if (decision) ++(outcome == Outcome::kTaken ? decision->calls_taken : decision->calls_left);
  return results;
}

// Null until PyTorch has made results for this pattern of strides. That call also shows that it
// takes such arguments.
std::shared_ptr<Decision> Accelerator::decision_for(const Call& call, Glance glance) {
  const Int min_bytes = min_bytes_;
  std::string signature = signature_of(call, trials_.trusts_all() ? -1 : min_bytes);
  if (std::shared_ptr<Decision> known = decisions_.find(signature)) return known;

  const std::shared_ptr<Decision> decision(new Decision{call.form, glance.outcome, call.arrays});
  const std::optional<Outline> outline = call.form->op->outline(call);
  const View* written = call.written();
  if (outline && written != nullptr && written->shape == outline->shapes[0]) {
    decision->results = {*written};
  } else if (outline && written == nullptr && glance.outcome == Outcome::kTaken) {
    const auto layouts = decisions_.layouts_for(pattern_of(call, *outline));
    if (!layouts) return nullptr;
    decision->results = layouts->results_for(call, *outline);
  }
  if (glance.outcome == Outcome::kTaken) decision->outcome = plan(call, min_bytes, *decision);
  if (const Locator locate = locator_) decision->place = locate();
  return decisions_.add(std::move(signature), decision);
}

std::shared_ptr<Decision> Accelerator::learn(const Call& call, Glance glance,
                                             const torch::Results& results) {
  const Outline outline = call.form->op->outline(call).value();
  decisions_.add_layouts(pattern_of(call, outline), {call, outline, results});
  std::shared_ptr<Decision> decision = decision_for(call, glance);
  // This asks for its kernels.
  if (decision) readiness_of(*decision, call);
  return decision;
}

Outcome Accelerator::plan(const Call& call, Int min_bytes, Decision& decision) {
  if (decision.results.empty()) return Outcome::kIrregular;
  try {
    decision.pieces = call.form->op->cut(call, decision.results);
    if (decision.pieces.empty()) return Outcome::kType;
    if (const Outcome speed =
            min_bytes == 0 ? Outcome::kTaken : judge_speed(decision, call, min_bytes);
        speed != Outcome::kTaken)
      return speed;
    decision.trial = trials_.trial_for(call, decision.results, theirs[call.form->index()]);
    if (decision.trial->verdict() == Trial::Verdict::kOther) return Outcome::kOtherBits;
    decision.kernels.reserve(decision.pieces.size());
    for (Piece& piece : decision.pieces) {
      if (call.is_transfer()) continue;
      for_python::note_call(piece.request);
      if (client_) decision.kernels.emplace_back(*client_, std::move(piece.request), call.device());
    }
  } catch (const Error&) {
    // Such as a destination that overlaps itself.
    return Outcome::kIrregular;
  }
  return Outcome::kTaken;
}

// It asks for every kernel that is missing, and never waits for one.
Outcome Accelerator::readiness_of(const Decision& decision, const Call& call) {
  if (decision.outcome != Outcome::kTaken) return decision.outcome;
  Trial& trial = *decision.trial;
  if (trial.verdict() == Trial::Verdict::kOther) return Outcome::kOtherBits;
  if (overlaps(decision, call)) return Outcome::kOverlap;
  bool has_kernels = true;
  if (client_) {
    try {
      const for_python::Queue queue = queue_of(call.on_device());
      if (call.is_transfer()) {
        if (const Outcome outcome = judge_transfer(decision, call); outcome != Outcome::kTaken)
          return outcome;
        has_kernels = for_python::try_loading_built_in(*client_, queue);
      }
      for (const auto& kernel : decision.kernels)
        has_kernels &= kernel.is_ready(queue.stream, queue.memory);
      if (trial.verdict() == Trial::Verdict::kOpen) trials_.advance(trial, queue);
    } catch (const Error&) {
      return Outcome::kIrregular;
    }
  }
  if (!has_kernels || trial.verdict() != Trial::Verdict::kSame) return Outcome::kCompiling;
  if (!trial.is_exact() && trial.is_from_pack() != decision.kernels[0].is_from_pack())
    return Outcome::kOtherBits;
  return is_due_for_timing(decision) ? Outcome::kTimed : Outcome::kTaken;
}

// From pinned memory PyTorch need not wait. In a capture, or where waits are forbidden, it has
// errors.
Outcome Accelerator::judge_transfer(const Decision& decision, const Call& call) const {
  const Piece& piece = decision.pieces[0];
  const std::array memory{call.arrays[0].data, call.arrays[1].data, call.arrays[0].data};
  if (!for_python::is_pageable(piece.request, piece.addresses_in(memory)) ||
      (min_bytes_ > 0 && !has_threads_to_win(call, torch::host_threads())))
    return Outcome::kAlreadyFast;
  return for_python::is_capturing(queue_of(call.on_device())) || torch::reports_waits()
             ? Outcome::kIrregular
             : Outcome::kTaken;
}

bool Accelerator::is_due_for_timing(const Decision& decision) const {
  return locator_ != nullptr &&
         (decision.calls_taken + decision.calls_left) % kCallsForEachTimed == 2;
}

}  // namespace permuted::python
