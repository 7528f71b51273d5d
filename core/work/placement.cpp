#include "core/work/placement.hpp"

namespace permuted {
namespace {

// Rough times of one thread, in nanoseconds.
constexpr double kCopyOfByte = 0.06;
constexpr double kNodeOfElement = 0.03;
constexpr double kScalarFunctionOfElement = 4;  // erf has no vector code.
constexpr double kQuantizingOfElement = 0.7;
// More threads than this do not fill the link any further.
constexpr int kThreadsOfLink = 5;

double arithmetic_of(const Work& work) {
  if (work.problem() == nullptr) {
    const Part& values = work.quantize_problem()->parts[PartId::kValues];
    return static_cast<double>(saturating_product(values.shape)) * kQuantizingOfElement;
  }
  double each = 0;
  for (const Node& node : work.problem()->stages.expression.nodes()) {
    const bool is_erf =
        node.kind == Node::Kind::kOperation && all_operations()[node.index] == "Erf";
    each += is_erf ? kScalarFunctionOfElement : kNodeOfElement;
  }
  return static_cast<double>(work.problem()->elements()) * each;
}

}  // namespace

bool gains_from_gpu(const Work& work, int host_threads, double start_seconds) {
  double copies = 0;
  for (const OperandId id : work.operands())
    copies += static_cast<double>(work.view(id).span.bytes()) * kCopyOfByte;
  const double on_cpu = (copies / 2 + arithmetic_of(work)) / host_threads;
  return start_seconds * 1e9 + 2 * copies / std::min(host_threads, kThreadsOfLink) < on_cpu;
}

}  // namespace permuted
