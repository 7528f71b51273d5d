// The one way from a Request to Launches, or to the CPU:
//
//   Request --Work()--> Work --form_of()--> Form --bind(KernelConfig)--> Launches
//
// Only this folder knows which kinds of request there are.
#pragma once

#include "core/cpu/host_copy.hpp"
#include "core/quantize/launches.hpp"
#include "core/request/request.hpp"

namespace permuted {

// A Request that has been checked and lowered.
class Work {
 public:
  Work() = default;
  explicit Work(const Request& request);

  // One of the two is null.
  [[nodiscard]] const Problem* problem() const { return std::get_if<Problem>(&lowered_); }
  [[nodiscard]] const QuantizeProblem* quantize_problem() const {
    return std::get_if<QuantizeProblem>(&lowered_);
  }

  // Whether there is nothing to launch.
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool is_in_place() const {
    return problem() != nullptr && problem()->stages.in_place;
  }

  // The operands that have memory.
  [[nodiscard]] PerAxis<OperandId> operands() const;
  [[nodiscard]] const View& view(OperandId id) const;
  // Refuses a name that no operand has. The error starts with `field`.
  [[nodiscard]] OperandId operand_named(std::string_view field, std::string_view name) const;
  [[nodiscard]] std::span<std::byte> bytes_at(OperandId id, const Addresses& addresses) const {
    const Span& span = view(id).span;
    return {static_cast<std::byte*>(addresses[id]) + span.begin,
            static_cast<std::size_t>(span.bytes())};
  }
  // Whether every byte of the operand's span is written, and none is read.
  [[nodiscard]] bool overwrites(OperandId id) const;

  // Refuses null, misaligned and overlapping addresses.
  void check(const Addresses& addresses) const;

  // Lowers the alignments to those of the addresses. It never raises them: a kernel that assumes
  // less is still correct, and may be the one that the user has prepared.
  void take_alignment(const Addresses& addresses);
  [[nodiscard]] bool is_as_aligned(const Addresses& addresses) const;
  // The request that this was made from, with the alignments that it has now.
  [[nodiscard]] Request with_alignments(Request request) const;

  // It checks the addresses. `threads` is as for host_copy.
  void run_on_host(const Addresses& addresses, const ProgressSink& progress = {},
                   int threads = 0) const;

 private:
  View& own_view(OperandId id) { return const_cast<View&>(view(id)); }

  std::variant<Problem, QuantizeProblem> lowered_;
};

// The same request for fresh allocations.
Request without_alignments(Request request);

// The simplest form of some Work, for which a kernel is chosen and bound.
using Form = std::variant<Canonical, QuantizeForm>;

// What a kernel assumes of a Form.
using KernelClass = std::variant<ProblemClass, Variant>;

// For Work that is not empty.
Form form_of(const Work& work);

// Throws unless the config is for this Form.
Launches bind(const KernelConfig& config, const Form& form);

}  // namespace permuted
