#include "core/work/work.hpp"

#include "core/base/error.hpp"
#include "core/cpu/host_quantize.hpp"
#include "core/launch/addresses.hpp"
#include "core/lower/evaluation.hpp"
#include "core/lower/sides.hpp"

namespace permuted {
namespace {

// Requests leave that of a fresh allocation unsaid.
Int stated_alignment(const View& view, Int most = kFullAlignment) {
  return view.has_memory() ? view.alignment % most : 0;
}

void state_alignments(const Work& work, Permutation& permutation) {
  permutation.source_alignment = stated_alignment(work.view(kSource));
  permutation.destination_alignment = stated_alignment(work.view(kDestination));
  for (const OperandRow& row : kFactorRows)
    (permutation.*row.factor).alignment = stated_alignment(work.view(row.id), kChunkBytes);
}

void state_alignments(const Work& work, Evaluation& evaluation) {
  evaluation.destination_alignment = stated_alignment(work.view(kDestination));
  for_each_array(evaluation, [&](OperandId id, Evaluation::Input& input) {
    input.alignment = id < kStridedOperands ? stated_alignment(work.view(id)) : 0;
  });
}

void state_alignments(const Work& work, Quantizing& request) {
  for (const OperandId id : work.operands()) {
    if (const Int alignment = stated_alignment(work.view(id)); alignment != 0)
      request.alignments[work.view(id).name] = alignment;
  }
}

}  // namespace

Work::Work(const Request& request) {
  const auto* quantizing = std::get_if<Quantizing>(&request);
  if (quantizing == nullptr) {
    const auto* evaluation = std::get_if<Evaluation>(&request);
    lowered_ = evaluation != nullptr ? lower(*evaluation) : lower(std::get<Permutation>(request));
    return;
  }
  lowered_ = lower(quantizing->quantization,
                   quantizing->dequantizes ? Direction::kDequantize : Direction::kQuantize);
  for (const auto& [name, alignment] : quantizing->alignments) {
    View& part = own_view(operand_named("alignments", name));
    part.alignment = checked_alignment("alignments", alignment, part.dtype);
  }
}

bool Work::is_empty() const {
  return problem() != nullptr ? problem()->elements() == 0 : quantize_problem()->writes_nothing();
}

PerAxis<OperandId> Work::operands() const {
  PerAxis<OperandId> ids;
  for (OperandId id = 0; id < kOperandCount; ++id) {
    if (view(id).has_memory()) ids.push_back(id);
  }
  return ids;
}

const View& Work::view(OperandId id) const {
  if (problem() != nullptr) return problem()->operands[id];
  static const auto* const kAbsent = new View;
  return id < std::ssize(kPartIds) ? quantize_problem()->parts.items[id].view : *kAbsent;
}

OperandId Work::operand_named(std::string_view field, std::string_view name) const {
  for (OperandId id = 0; id < kOperandCount; ++id) {
    if (!name.empty() && view(id).name == name) return id;
  }
  reject("{}: {} is not a part of this {}", field, in_quotes(name),
         problem() != nullptr ? "problem" : "quantization");
}

bool Work::overwrites(OperandId id) const {
  const View& operand = view(id);
  if (!operand.is_written) return false;
  if (problem() == nullptr) {
    return operand.span.bytes() ==
           saturating_product(quantize_problem()->parts.items[id].shape) * operand.dtype.bytes;
  }
  const Stages& stages = problem()->stages;
  return operand.span.bytes() == problem()->bytes() && !stages.has_pages && !stages.in_place &&
         !stages.expression.reads(kDestination);
}

void Work::check(const Addresses& addresses) const {
  std::visit([&](const auto& lowered) { check_addresses(lowered, addresses); }, lowered_);
}

void Work::take_alignment(const Addresses& addresses) {
  for (const OperandId id : operands())
    own_view(id).alignment = std::min(view(id).alignment, common_alignment(id, addresses));
}

bool Work::is_as_aligned(const Addresses& addresses) const {
  return std::ranges::all_of(operands(), [&](OperandId id) {
    return common_alignment(id, addresses) >= view(id).alignment;
  });
}

Request Work::with_alignments(Request request) const {
  std::visit([&](auto& each) { state_alignments(*this, each); }, request);
  return request;
}

void Work::run_on_host(const Addresses& addresses, const ProgressSink& progress,
                       int threads) const {
  if (problem() != nullptr) return host_copy(*problem(), addresses, progress, threads);
  permuted::run_on_host(*quantize_problem(), addresses, progress);
}

Request without_alignments(Request request) {
  if (auto* quantizing = std::get_if<Quantizing>(&request)) quantizing->alignments.clear();
  return Work().with_alignments(std::move(request));
}

Form form_of(const Work& work) {
  if (work.problem() != nullptr) return canonicalize(*work.problem());
  return QuantizeForm(*work.quantize_problem());
}

Launches bind(const KernelConfig& config, const Form& form) {
  if (const auto* problem = std::get_if<Canonical>(&form)) {
    Launches launches;
    launches.push_back(bind_launch(config, *problem));
    return launches;
  }
  const auto& quantizing = std::get<QuantizeForm>(form);
  if (config.variant != to_string(quantizing.variant)) {
    fail(Code::kFailedPrecondition, "the kernel is for '{}', not for '{}'", config.variant,
         to_string(quantizing.variant));
  }
  return bind_passes(quantizing);
}

}  // namespace permuted
