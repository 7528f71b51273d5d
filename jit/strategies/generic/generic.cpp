// Right for any strides: each thread decodes the index of its own elements. It wins for small
// tensors, and for long aligned runs.
#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/tile_estimate.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/instance.hpp"

#include <numeric>

namespace permuted::strategies {
namespace generic {
namespace {

constexpr Int kThreads = 128;
// In place, a block takes whole groups until it has about this much.
constexpr Int kInPlaceTileBytes = 6 * kKiB;

// Further inputs keep the axes of a dense destination from merging. Vectors then take no notice of
// its rows, and the last few elements are stored one by one.
bool ignores_rows(const ProblemClass& problem_class) {
  const Stages& stages = problem_class.stages;
  return !problem_class.inputs.empty() && stages.masks == 0 && !stages.in_place &&
         problem_class.destination_remap.empty() &&
         problem_class.destination_chain == std::ssize(problem_class.axes);
}

// The most elements of these inner axes that always lie side by side in an aligned store.
Int widest_store(const ProblemClass& problem_class, const PerAxis<int>& inner_axes) {
  const Int element_bytes = problem_class.destination_element_bytes;
  if (problem_class.destination_chain == 0 || problem_class.stages.crops ||
      !keeps_chunks(problem_class.destination_remap, problem_class.destination_alignment))
    return 1;
  Int bits = problem_class.destination_alignment;
  if (inner_axes.size() < problem_class.axes.size() || !ignores_rows(problem_class))
    bits |= extent_multiple(problem_class, inner_axes) * element_bytes;
  for (std::size_t i = inner_axes.size(); i < problem_class.axes.size(); ++i)
    bits |= problem_class.axes[i].destination_stride_multiple;
  return std::max<Int>(power_of_two_in(bits, kChunkBytes) / element_bytes, 1);
}

// A store may reach over several axes, unless padding could start within it.
Int widest_store(const ProblemClass& problem_class) {
  const bool may_cross = problem_class.stages.masks == 0;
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
  Int load = 1;
  bool wraps = false;
  bool is_ragged = false;

  [[nodiscard]] Int decodes() const { return wraps ? 2 : store / run; }
};

Int elements_per_load(const ProblemClass& problem_class, const Vector& vector) {
  if (problem_class.inner_source_step != 1 || !problem_class.source_remap.empty() ||
      problem_class.stages.masks > 0 || problem_class.stages.has_nibbles)
    return 1;
  // Without further inputs, axes that are contiguous on both sides have been merged.
  const std::size_t axes = problem_class.inputs.empty()
                               ? 1
                               : std::max<std::size_t>(leading_axes(problem_class.source_chain), 1);
  Int bits = problem_class.source_alignment | (vector.store * problem_class.element_bytes);
  if (axes < problem_class.axes.size() || !vector.is_ragged)
    bits |= extent_multiple(problem_class, first_axes(axes)) * problem_class.element_bytes;
  for (std::size_t i = axes; i < problem_class.axes.size(); ++i)
    bits |= problem_class.axes[i].source_stride_multiple;
  return std::max<Int>(power_of_two_in(bits, kChunkBytes) / problem_class.element_bytes, 1);
}

Vector vector_of(const ProblemClass& problem_class, const Choice& choice) {
  const AxisClass& row = problem_class.axes[0];
  const Int store = elements_per_store(problem_class, choice.store_bytes);
  Vector vector{store, std::min(store, row.extent_multiple)};
  vector.wraps = !problem_class.inputs.empty() && vector.decodes() > 2 && row.min_extent >= store;
  vector.is_ragged =
      ignores_rows(problem_class) &&
      extent_multiple(problem_class, first_axes(problem_class.axes.size())) % store != 0;
  vector.load = elements_per_load(problem_class, vector);
  return vector;
}

// The kernel follows each run, so an input that is constant along a row needs one load for each.
InputReads plan_inputs(const ProblemClass& problem_class, const Choice& choice) {
  if (problem_class.inputs.empty()) return {};
  const Vector vector = vector_of(problem_class, choice);
  InputReads reads =
      plan_reads(problem_class, problem_class.axes.size() + (vector.is_ragged ? 1 : 0),
                 vector.store, vector.store);
  for (InputRead& read : reads) {
    if (!problem_class.axes[0].varying[read.number]) read.way = Way::kUniform;
  }
  return reads;
}

// Neighbouring threads may read neighbouring bytes though no axis is contiguous, as in x[::-1].
// An exact Class shows that by its strides, but for a broadcast.
Run source_run(const TileEstimate& estimate, double scale) {
  const ProblemClass& problem_class = estimate.problem_class;
  const Int step = problem_class.inner_source_step.value_or(1);
  if (step == 1 || (step != 0 && !problem_class.source_strides.empty()))
    return estimate.source_run(scale);
  return {.bytes = estimate.chunks * kChunkBytes * scale, .alignment = kFullAlignment};
}

// The lines that one load of a warp touches. Its lanes are a vector apart.
double lines_per_load(const TileEstimate& estimate, const Vector& vector) {
  const ProblemClass& problem_class = estimate.problem_class;
  const double elements = real(kWarpThreads * vector.store);
  const Run run = source_run(estimate, elements / real(estimate.choice.destination.window.size));
  const double runs = std::max(elements * real(problem_class.element_bytes) / run.bytes, 1.0);
  const double lines = runs * (1 + std::max(run.bytes - std::min(run.alignment, 128.0), 0.0) / 128);
  return std::min(lines, real(kWarpThreads));
}

void add_terms(const TileEstimate& estimate, CostSum& sum) {
  const ProblemClass& problem_class = estimate.problem_class;
  const Vector vector = vector_of(problem_class, estimate.choice);
  const double elements = estimate.chunk_elements * estimate.written;
  const double loads = elements / real(vector.load);
  // Each nibble's index is decoded by itself, and two of them make a byte.
  const double decodes = problem_class.stages.has_nibbles
                             ? 2 * elements
                             : elements * real(vector.decodes()) / real(vector.store);

  estimate.add_common(source_run(estimate, 1), {}, sum);
  estimate.add_inputs(vector.store, sum);
  sum.add(kThroughGeneric, 1);
  sum.add(kIssueDivisions, (length_of(problem_class.axes) - 1) * decodes * estimate.index_work);
  sum.add(kIssueLoads, loads);
  sum.add(kIssueStores, elements / real(vector.store));
  sum.add(kPassesLines, loads * lines_per_load(estimate, vector));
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
    tile.inputs = generic::plan_inputs(problem_class, choice);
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

  // All of a thread's loads are in flight together.
  [[nodiscard]] Int least_registers(const ProblemClass& problem_class,
                                    const Choice& choice) const override {
    constexpr Int kForAddresses = 16;
    constexpr Int kMost = 96;
    if (problem_class.inputs.empty() || problem_class.stages.in_place) return 0;
    const Int store = generic::elements_per_store(problem_class, choice.store_bytes);
    Int for_vector = ceil_div(store * problem_class.element_bytes, 4);
    for (const InputRead& read : generic::plan_inputs(problem_class, choice))
      for_vector += read.registers(store);
    const Int vectors = choice.destination.window.size / store / choice.threads;
    return std::min(round_up(kForAddresses + vectors * for_vector, 8), kMost);
  }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    generic::add_terms(estimate, sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    const ProblemClass& problem_class = plan.problem_class();
    const generic::Vector vector = generic::vector_of(problem_class, plan.choice);
    const bool knows_step = (vector.run > 1 || vector.wraps) && problem_class.inner_source_step;
    WindowedStrategy::add_constants(plan, constants);
    constants.number("kElementsPerStore", vector.store);
    constants.number("kElementsPerRun", vector.run);
    constants.flag("kWraps", vector.wraps);
    constants.flag("kIsRagged", vector.is_ragged);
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
