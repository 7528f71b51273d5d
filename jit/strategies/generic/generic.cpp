// Right for any strides: each thread decodes the index of its own elements. It wins for small
// tensors, and for long aligned runs.
#include "jit/codegen/constants.hpp"
#include "jit/planner/appraisal.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/instance.hpp"

#include <numeric>

namespace permuted::strategies {
namespace generic {
namespace {

constexpr Int kThreads = 128;
// In place, a block takes whole groups until it has about this much.
constexpr Int kInPlaceTileBytes = 6 * kKiB;

// The most elements of these inner axes that always lie side by side in an aligned store.
Int widest_store(const ProblemClass& problem_class, const PerAxis<int>& inner_axes) {
  const Int element_bytes = problem_class.destination_element_bytes;
  if (problem_class.destination_chain == 0 || problem_class.stages.crops ||
      !keeps_chunks(problem_class.destination_remap, problem_class.destination_alignment))
    return 1;
  Int bits = problem_class.destination_alignment |
             (extent_multiple(problem_class, inner_axes) * element_bytes);
  for (std::size_t i = inner_axes.size(); i < problem_class.axes.size(); ++i)
    bits |= problem_class.axes[i].destination_stride_multiple;
  return std::max<Int>(power_of_two_in(bits, kChunkBytes) / element_bytes, 1);
}

// A store may reach over several axes, unless further tracks would vary within it.
Int widest_store(const ProblemClass& problem_class) {
  const bool may_cross = problem_class.stages.track_pairs().empty();
  return widest_store(problem_class,
                      first_axes(may_cross ? std::max(problem_class.destination_chain, 1) : 1));
}

// By default, a thread stores a whole chunk of the innermost axis, or else one element.
Int elements_per_store(const ProblemClass& problem_class, Int store_bytes) {
  if (problem_class.stages.has_nibbles) return 2;
  const Int element_bytes = problem_class.destination_element_bytes;
  if (store_bytes > 0) return store_bytes / element_bytes;
  const Int widest = widest_store(problem_class, {0});
  return widest * element_bytes == kChunkBytes ? widest : 1;
}

// The default, and the other widths that are worth trying.
PerAxis<Int> store_widths(const ProblemClass& problem_class) {
  constexpr Int kLeastBytes = 2;
  PerAxis<Int> widths{0};
  if (problem_class.stages.has_nibbles) return widths;
  const Int element_bytes = problem_class.destination_element_bytes;
  for (Int elements = widest_store(problem_class); elements * element_bytes >= kLeastBytes;
       elements /= 2) {
    if (elements != elements_per_store(problem_class, 0))
      widths.push_back(elements * element_bytes);
  }
  return widths;
}

// How many elements a thread stores, decodes and loads at once.
struct Vector {
  Int store;
  Int run;
  Int load;
};

Vector vector_of(const ProblemClass& problem_class, const Choice& choice) {
  const Int store = elements_per_store(problem_class, choice.store_bytes);
  const Int run = std::min(store, problem_class.axes[0].extent_multiple);
  if (problem_class.inner_source_step != 1 || !problem_class.source_remap.empty() ||
      problem_class.stages.guards > 0 || problem_class.stages.has_nibbles)
    return {store, run, 1};
  Int bits = problem_class.source_alignment | (run * problem_class.element_bytes);
  for (std::size_t i = 1; i < problem_class.axes.size(); ++i)
    bits |= problem_class.axes[i].source_stride_multiple;
  return {store, run,
          std::max<Int>(power_of_two_in(bits, kChunkBytes) / problem_class.element_bytes, 1)};
}

// Neighbouring threads may read neighbouring bytes though no axis is contiguous, as in x[::-1].
// An exact Class shows that by its strides, but for a broadcast.
Run source_run(const Appraisal& appraisal, double scale) {
  const ProblemClass& problem_class = appraisal.problem_class;
  const Int step = problem_class.inner_source_step.value_or(1);
  if (step == 1 || (step != 0 && !problem_class.source_strides.empty()))
    return appraisal.source_run(scale);
  return {.bytes = appraisal.chunks * kChunkBytes * scale, .alignment = kFullAlignment};
}

// The lines that one load of a warp touches. Its lanes are a vector apart.
double lines_per_load(const Appraisal& appraisal, const Vector& vector) {
  const ProblemClass& problem_class = appraisal.problem_class;
  const double elements = real(kWarpThreads * vector.store);
  const Run run = source_run(appraisal, elements / real(appraisal.choice.destination.window.size));
  const double runs = std::max(elements * real(problem_class.element_bytes) / run.bytes, 1.0);
  const double lines = runs * (1 + std::max(run.bytes - std::min(run.alignment, 128.0), 0.0) / 128);
  return std::min(lines, real(kWarpThreads));
}

void add_terms(const Appraisal& appraisal, Bill& bill) {
  const ProblemClass& problem_class = appraisal.problem_class;
  const Vector vector = vector_of(problem_class, appraisal.choice);
  const double elements = appraisal.chunk_elements * appraisal.written;
  const double loads = elements / real(vector.load);
  // Each nibble's index is decoded by itself, and two of them make a byte.
  const double decodes =
      problem_class.stages.has_nibbles
          ? 2 * elements
          : (1 + length_of(problem_class.stages.track_pairs())) * elements / real(vector.run);

  appraisal.add_common(source_run(appraisal, 1), {}, bill);
  bill.add(kThroughGeneric, 1);
  bill.add(kIssueDivisions, (length_of(problem_class.axes) - 1) * decodes * appraisal.index_work);
  bill.add(kIssueLoads, loads);
  bill.add(kIssueStores, elements / real(vector.store));
  bill.add(kPassesLines, loads * lines_per_load(appraisal, vector));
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
    const auto offer = [&](Int threads, Int elements, Int store_bytes = 0) {
      const Window all_axes{first_axes(problem_class.axes.size()), elements, elements};
      sink({.strategy = this,
            .threads = threads,
            .destination = {.window = all_axes},
            .store_bytes = store_bytes});
    };
    const Int vector = generic::elements_per_store(problem_class, 0);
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
    // A small tensor needs every SM at once, but blocks of fewer elements start too slowly.
    if (problem_class.size == SizeClass::kSmall)
      return offer(generic::kThreads, generic::kThreads * ceil_div(4, element_bytes) * vector);
    for (const Int store_bytes : generic::store_widths(problem_class)) {
      const Int elements = generic::elements_per_store(problem_class, store_bytes);
      for (const Int threads : {generic::kThreads, 2 * generic::kThreads}) {
        for (const Int stores : {1, 2, 4}) offer(threads, threads * stores * elements, store_bytes);
      }
    }
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    Tile tile = WindowedStrategy::lay_out(problem_class, choice);
    if (problem_class.stages.in_place) tile.shared_bytes = tile.rows.tile_bytes;
    return tile;
  }

  [[nodiscard]] Int registers(const ProblemClass& problem_class,
                              const Choice& choice) const override {
    const bool holds_much =
        problem_class.stages.has_few_blocks || choice.destination.window.size > 8 * choice.threads;
    // One block must always fit, since no other strategy is sure to serve.
    return std::min<Int>(holds_much ? 64 : 32,
                         kRegistersPerSm / choice.threads - kRegistersForWideIndices);
  }

  void add_terms(const Appraisal& appraisal, Bill& bill) const override {
    generic::add_terms(appraisal, bill);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    const ProblemClass& problem_class = plan.problem_class();
    const generic::Vector vector = generic::vector_of(problem_class, plan.choice);
    const bool knows_step = vector.run > 1 && problem_class.inner_source_step;
    WindowedStrategy::add_constants(plan, constants);
    constants.number("kElementsPerStore", vector.store);
    constants.number("kElementsPerRun", vector.run);
    constants.number("kElementsPerLoad", vector.load);
    constants.flag("kPacesStores", problem_class.stages.has_few_blocks);
    constants.flag("kKnowsSourceStep", knows_step);
    constants.number(
        "kSourceStepBytes",
        knows_step ? *problem_class.inner_source_step * problem_class.element_bytes : 0);
  }
};

template const Strategy* instance_of<Generic>();

}  // namespace permuted::strategies
