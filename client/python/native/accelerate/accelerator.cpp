#include "accelerator.hpp"

#include <algorithm>
#include <utility>

#include "casts.hpp"
#include "wins.hpp"

namespace permuted::python {

using torch::OwnedTensor;
using torch::Tensor;
using torch::View;

// One call of an operator, as far as it has been read.
struct Accelerator::Call {
  Operator op;
  std::int64_t bytes;
  std::int64_t min_bytes;
  std::vector<View> views{};
  std::string signature{};  // All that the call holds but its pointers.

  // Returns kTaken if nothing about the tensor rules that out.
  Outcome add(const Tensor& tensor, bool is_written) {
    if (torch::has_flags(tensor)) return Outcome::kFlags;
    const std::optional<View> view = torch::view_of(tensor, is_written);
    if (!view) return Outcome::kIrregular;
    if (view->type == nullptr) return Outcome::kType;
    if (views.empty()) start_signature();
    if (!views.empty() && view->device != device()) return Outcome::kBetweenDevices;
    views.push_back(*view);
    add(std::array<std::int64_t, 3>{view->type->code, view->device, alignment_at(*view, 0)});
    add(view->shape);
    add(view->strides);
    return Outcome::kTaken;
  }

  void add(IntSpan numbers) {
    const std::size_t size = numbers.size();
    signature.append(reinterpret_cast<const char*>(&size), sizeof size);
    signature.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
  }

  [[nodiscard]] int device() const { return views.front().device; }

 private:
  void start_signature() {
    views.reserve(4);
    signature.reserve(512);
    add(std::array{static_cast<std::int64_t>(op), min_bytes});
  }
};

namespace {

constexpr std::size_t kMaxCatInputs = 64;

// Set while PyTorch does a call that we will soon take whole. The copies that it makes on the way
// need no kernels, and must not be counted twice.
thread_local bool is_standing_by = false;

class StandingBy {
 public:
  explicit StandingBy(bool is_on) : before_(std::exchange(is_standing_by, is_on)) {}
  ~StandingBy() { is_standing_by = before_; }
  StandingBy(const StandingBy&) = delete;
  StandingBy& operator=(const StandingBy&) = delete;

 private:
  bool before_;
};

// It asks for every kernel that is missing, and never waits for one.
Outcome readiness_of(Decision& decision, const void* memory) {
  if (decision.outcome != Outcome::kTaken || decision.kernels.empty()) return decision.outcome;
  try {
    const Stream stream = torch::current_stream(decision.device);
    const auto ready = std::ranges::count_if(
        decision.kernels, [&](const auto& kernel) { return kernel.is_ready(stream, memory); });
    if (ready == std::ssize(decision.kernels)) return Outcome::kTaken;
  } catch (const Error&) {
    return Outcome::kIrregular;
  }
  ++decision.calls_too_early;
  return Outcome::kCompiling;
}

// If it fails, PyTorch does the call anew. So a broken GPU gives the error that users know.
Outcome launch(Decision& decision, std::span<const View> inputs, std::byte* result) {
  try {
    const bool is_on_host = decision.device == torch::kHost;
    const Stream stream = is_on_host ? nullptr : torch::current_stream(decision.device);
    for (std::size_t i = 0; i < decision.pieces.size(); ++i) {
      const Piece& piece = decision.pieces[i];
      const Addresses pointers{result + piece.destination_offset,
                               inputs[piece.input].data + piece.source_offset};
      is_on_host ? for_python::permute_on_host(piece.permutation, pointers, torch::host_threads())
                 : decision.kernels[i].launch(pointers, stream);
    }
  } catch (const Error&) {
    return Outcome::kIrregular;
  }
  ++decision.calls_taken;
  return Outcome::kTaken;
}

// Most large copies are of these kinds, and this is quicker than to read a whole signature.
Outcome judge_at_a_glance(const Tensor& destination, const Tensor& source, std::int64_t bytes,
                          std::int64_t min_bytes) {
  if (bytes == 0 || bytes < min_bytes) return Outcome::kSmall;
  if (torch::device_of(source) != torch::device_of(destination)) return Outcome::kBetweenDevices;
  if (min_bytes > 0 && torch::is_contiguous(source) && torch::is_contiguous(destination) &&
      torch::bytes_of(source) == bytes)
    return Outcome::kAlreadyFast;
  return Outcome::kTaken;
}

}  // namespace

void Accelerator::copy(Tensor& destination, const Tensor& source, bool non_blocking) {
  const std::int64_t min_bytes = min_bytes_.load(std::memory_order_relaxed);
  if (min_bytes != kOff && !is_standing_by) {
    const std::int64_t bytes = torch::bytes_of(destination);
    Outcome outcome = judge_at_a_glance(destination, source, bytes, min_bytes);
    if (outcome == Outcome::kTaken) {
      Call call{Operator::kCopy, bytes, min_bytes};
      outcome = try_copy(call, destination, source);
    }
    decisions_.count(Operator::kCopy, outcome, bytes);
    if (outcome == Outcome::kTaken) return;
  }
  theirs_.copy(destination, source, non_blocking);
}

Outcome Accelerator::try_copy(Call& call, Tensor& destination, const Tensor& source) {
  // The destination comes first: if it gets memory of its own, the source may move with it.
  Outcome outcome = call.add(destination, true);
  if (outcome == Outcome::kTaken) outcome = call.add(source, false);
  if (outcome != Outcome::kTaken) return outcome;
  const View& to = call.views[0];
  const View& from = call.views[1];
  if (from.type != to.type && !is_known_cast(*from.type, *to.type)) return Outcome::kCast;

  std::shared_ptr<Decision> decision = decisions_.find(call.signature);
  if (!decision) {
    decision = decide(call, to, pieces_of_copy(from, to));
    if (decision->outcome == Outcome::kTaken && from.type != to.type) {
      const std::optional<Outcome> verdict = judge_cast(call, destination, source);
      if (!verdict) return Outcome::kFirstCall;
      decision->outcome = *verdict;
    }
    decision = remember(call, decision);
  }
  if (decision->outcome == Outcome::kTaken && spans_meet(from, to)) return Outcome::kOverlap;
  outcome = readiness_of(*decision, to.data);
  return outcome == Outcome::kTaken ? launch(*decision, {&from, 1}, to.data) : outcome;
}

// Each cast is tried once on each device. Returns nothing if that cannot be done now.
std::optional<Outcome> Accelerator::judge_cast(const Call& call, const Tensor& destination,
                                               const Tensor& source) {
  const int device = call.device();
  Call cast{};
  cast.add(std::array<std::int64_t, 3>{device, call.views[0].type->code, call.views[1].type->code});
  if (const std::shared_ptr<Decision> known = decisions_.find(cast.signature))
    return known->outcome;
  try {
    if (device != torch::kHost &&
        for_python::is_capturing({device, torch::current_stream(device), call.views[0].data}))
      return std::nullopt;
    const StandingBy standing_by(true);
    Outcome outcome = Outcome::kCast;
    const auto try_cast = [&] {
      if (casts_as_we_do(theirs_, source, destination)) outcome = Outcome::kTaken;
    };
    // Another thread may be capturing.
    device == torch::kHost ? try_cast() : for_python::with_relaxed_capture(try_cast);
    decisions_.add(cast.signature, std::shared_ptr<Decision>(new Decision{.outcome = outcome}));
    return outcome;
  } catch (const std::exception&) {
    // Such as a lack of memory, or a program that forbids waits for the GPU.
    return Outcome::kCast;
  }
}

std::shared_ptr<Decision> Accelerator::decide(const Call& call, const View& result, Pieces pieces) {
  std::shared_ptr<Decision> decision(
      new Decision{.op = call.op,
                   .outcome = Outcome::kIrregular,
                   .device = call.device(),
                   .bytes = call.bytes,
                   .result_shape = {result.shape.begin(), result.shape.end()},
                   .result_strides = {result.strides.begin(), result.strides.end()},
                   .pieces = std::move(pieces)});
  if (decision->pieces.empty()) return decision;
  decision->outcome =
      call.min_bytes == 0 ? Outcome::kTaken : judge_speed(*decision, call.min_bytes);
  if (decision->outcome != Outcome::kTaken) return decision;
  try {
    for (const Piece& piece : decision->pieces) {
      if (client_) {
        decision->kernels.emplace_back(*client_, piece.permutation, decision->device);
      } else {
        result_shape(piece.permutation);
      }
    }
  } catch (const Error&) {
    // Such as a destination that overlaps itself.
    decision->outcome = Outcome::kIrregular;
  }
  return decision;
}

std::shared_ptr<Decision> Accelerator::remember(const Call& call,
                                                const std::shared_ptr<Decision>& decision) {
  if (decision->outcome == Outcome::kTaken && !is_for_self_test_) {
    for (const Piece& piece : decision->pieces) for_python::note_call(piece.permutation);
  }
  return decisions_.add(call.signature, decision);
}

// For an operator that makes its result. The first call with a signature is PyTorch's: that checks
// the arguments, and shows which strides this version gives the result.
template <class Theirs, class Cut>
Tensor Accelerator::make(Operator op, std::span<const Tensor> inputs,
                         std::initializer_list<IntSpan> arguments, Theirs theirs, Cut cut) {
  Call call{op, 0, min_bytes_.load(std::memory_order_relaxed)};
  if (call.min_bytes == kOff || is_standing_by) return theirs();
  const auto leave = [&](Outcome outcome) {
    decisions_.count(op, outcome, call.bytes);
    const StandingBy standing_by(outcome == Outcome::kFirstCall || outcome == Outcome::kCompiling);
    return theirs();
  };
  for (const Tensor& input : inputs) call.bytes += torch::bytes_of(input);
  if (call.bytes == 0 || call.bytes < call.min_bytes) return leave(Outcome::kSmall);
  if (inputs.size() > kMaxCatInputs) return leave(Outcome::kManyPieces);
  for (const Tensor& input : inputs) {
    if (const Outcome outcome = call.add(input, false); outcome != Outcome::kTaken)
      return leave(outcome);
  }
  for (const IntSpan numbers : arguments) call.add(numbers);

  const std::shared_ptr<Decision> decision = decisions_.find(call.signature);
  if (!decision) {
    OwnedTensor result(new Tensor(leave(Outcome::kFirstCall)));
    if (const std::optional<View> made = torch::view_of(*result, false))
      readiness_of(*remember(call, decide(call, *made, cut(call.views, *made))), made->data);
    return torch::hand_over(std::move(result));
  }
  Outcome outcome = readiness_of(*decision, call.views.front().data);
  if (outcome != Outcome::kTaken) return leave(outcome);
  OwnedTensor result = torch::empty_like(inputs[decision->pieces.front().input],
                                         decision->result_shape, decision->result_strides);
  outcome = launch(*decision, call.views, torch::view_of(*result, true).value().data);
  if (outcome != Outcome::kTaken) return leave(outcome);
  decisions_.count(op, outcome, call.bytes);
  return torch::hand_over(std::move(result));
}

Tensor Accelerator::cat(const torch::TensorList& inputs, std::int64_t axis) {
  const auto theirs = [&] { return theirs_.cat(inputs, axis); };
  // Python's calls and autograd's all come in this form.
  if (inputs.form != torch::TensorList::kUnboxed) return theirs();
  return make(Operator::kCat, {inputs.data, inputs.size}, {{&axis, 1}}, theirs,
              [&](Views views, const View& result) { return pieces_of_cat(views, axis, result); });
}

Tensor Accelerator::flip(const Tensor& input, torch::IntArray axes) {
  return make(
      Operator::kFlip, {&input, 1}, {axes.values()}, [&] { return theirs_.flip(input, axes); },
      [&](Views views, const View& result) {
        return pieces_of_flip(views[0], axes.values(), result);
      });
}

Tensor Accelerator::roll(const Tensor& input, torch::IntArray shifts, torch::IntArray axes) {
  const auto theirs = [&] { return theirs_.roll(input, shifts, axes); };
  // PyTorch then rolls the flattened tensor, and that call comes back here.
  if (axes.size == 0) return theirs();
  return make(Operator::kRoll, {&input, 1}, {shifts.values(), axes.values()}, theirs,
              [&](Views views, const View& result) {
                return pieces_of_roll(views[0], shifts.values(), axes.values(), result);
              });
}

}  // namespace permuted::python
