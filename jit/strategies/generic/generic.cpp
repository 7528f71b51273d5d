// Right for any strides: each thread decodes the index of its own elements. It wins for small
// tensors, and for long aligned runs.
#include "jit/codegen/constants.hpp"
#include "jit/planner/appraisal.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/weights.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/generic/weights.hpp"
#include "jit/strategies/instance.hpp"

#include <numeric>

namespace permuted::strategies {
namespace generic {
namespace {

constexpr Int kThreads = 128;
// In place, a block takes whole groups until it has about this much.
constexpr Int kInPlaceTileBytes = 6 * kKiB;

// A thread packs a whole chunk where the destination is aligned for that.
Int elements_per_store(const ProblemClass& problem_class) {
  if (problem_class.stages.has_nibbles) return 2;
  if (problem_class.destination_chain == 0 || problem_class.stages.crops ||
      !keeps_chunks(problem_class.destination_remap, problem_class.destination_alignment))
    return 1;
  Int bits = problem_class.destination_alignment |
             (problem_class.axes[0].extent_multiple * problem_class.destination_element_bytes);
  for (std::size_t i = 1; i < problem_class.axes.size(); ++i)
    bits |= problem_class.axes[i].destination_stride_multiple;
  return power_of_two_in(bits, kChunkBytes) == kChunkBytes
             ? kChunkBytes / problem_class.destination_element_bytes
             : 1;
}

// Neighbouring threads may read neighbouring bytes though no axis is contiguous, as in x[::-1].
Run source_run(const Appraisal& appraisal, double scale) {
  if (appraisal.problem_class.inner_source_step.value_or(1) == 1)
    return appraisal.source_run(scale);
  return {.bytes = appraisal.chunks * kChunkBytes * scale, .alignment = kFullAlignment};
}

void add_terms(const Appraisal& appraisal, Bill& bill) {
  const ProblemClass& problem_class = appraisal.problem_class;
  const double vector = real(elements_per_store(problem_class));
  const double loads = appraisal.chunk_elements * appraisal.written;
  const double warp_elements = kWarpThreads * vector;
  const double warp_run =
      source_run(appraisal, warp_elements / real(appraisal.choice.destination.window.size)).bytes;
  const double lines =
      warp_elements * real(problem_class.element_bytes) / std::min(warp_run, 128.0);
  // Each nibble's index is decoded by itself, and two of them make a byte.
  const double geometries =
      problem_class.stages.has_nibbles ? 4 : 1 + length_of(problem_class.stages.track_pairs());

  appraisal.add_common(kPlainTerms, source_run(appraisal, 1), {.work = loads}, bill);
  bill.add(kIssueAxes, length_of(problem_class.axes) * geometries * loads / vector);
  bill.add(kIssueLoads, loads);
  bill.add(kPassesLines, loads * std::clamp(lines, 1.0, real(kWarpThreads)));
}

}  // namespace
}  // namespace generic

class Generic : public WindowedStrategy {
 public:
  Generic() : WindowedStrategy({.name = "generic"}) {}

  [[nodiscard]] std::optional<std::string> why_not(const ProblemClass&,
                                                   const Architecture&) const override {
    return std::nullopt;
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    const auto offer = [&](Int threads, Int elements) {
      const Window all_axes{first_axes(problem_class.axes.size()), elements, elements};
      sink({.strategy = this, .threads = threads, .destination = {.window = all_axes}});
    };
    const Int vector = generic::elements_per_store(problem_class);
    const Int element_bytes = problem_class.destination_element_bytes;
    if (problem_class.stages.in_place) {
      const Int unit = std::lcm(group_elements(problem_class), vector);
      const Int elements = round_up(generic::kInPlaceTileBytes / element_bytes, unit);
      return offer(threads_for(elements / vector, 2), elements);
    }
    if (problem_class.stages.has_few_blocks) {
      for (const Int threads : {128, 256, 512}) offer(threads, threads * 4 * vector);
      return;
    }
    for (const Int stores_per_thread : {1, 2, 4}) {
      // A small tensor needs every SM at once, but blocks of fewer elements start too slowly.
      if (problem_class.size != SizeClass::kSmall ||
          stores_per_thread == ceil_div(4, element_bytes))
        offer(generic::kThreads, generic::kThreads * stores_per_thread * vector);
    }
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    Tile tile = WindowedStrategy::lay_out(problem_class, choice);
    if (problem_class.stages.in_place) tile.shared_bytes = tile.rows.tile_bytes;
    return tile;
  }

  [[nodiscard]] Int registers(const ProblemClass&, const Choice& choice) const override {
    return choice.destination.window.size > 8 * choice.threads ? 64 : 32;
  }

  void add_terms(const Appraisal& appraisal, Bill& bill) const override {
    generic::add_terms(appraisal, bill);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    const ProblemClass& problem_class = plan.problem_class();
    const Int elements = generic::elements_per_store(problem_class);
    const bool knows_step = elements > 1 && problem_class.inner_source_step;
    WindowedStrategy::add_constants(plan, constants);
    constants.number("kElementsPerStore", elements);
    constants.flag("kKnowsSourceStep", knows_step);
    constants.number(
        "kSourceStepBytes",
        knows_step ? *problem_class.inner_source_step * problem_class.element_bytes : 0);
  }
};

template const Strategy* instance_of<Generic>();

}  // namespace permuted::strategies
