// For transposes of 4-bit elements that are not aligned enough for the turn strategy. Threads
// transpose small squares in their registers. They read and write aligned words of 4 bytes.
#include "jit/codegen/constants.hpp"
#include "jit/planner/rules.hpp"
#include "jit/planner/tile_estimate.hpp"
#include "jit/planner/windowed.hpp"
#include "jit/strategies/instance.hpp"

namespace permuted::strategies {
namespace nibbles {
namespace {

constexpr Int kWordBytes = 4;
constexpr Int kSquareNibbles = 8 * 8;
// On an H100, longer source rows gained nothing, and neither did a second square for each thread.
constexpr std::array<Int, 2> kSourceWindows{32, 64};
constexpr std::array<Int, 5> kDestinationWindows{32, 64, 128, 256, 512};

// An odd count of words, with one to spare.
Int shared_pitch(const Choice& choice) { return choice.destination.window.size / 2 + kWordBytes; }

// The Class counts nibbles where it otherwise counts bytes.
bool has_rows_of_whole_bytes(const ProblemClass& problem_class) {
  const int source_axis = problem_class.source_chain[0];
  Int bits = problem_class.source_alignment | problem_class.destination_alignment |
             problem_class.axes[0].extent_multiple;
  for (int axis = 0; axis < std::ssize(problem_class.axes); ++axis) {
    if (axis != source_axis) bits |= problem_class.axes[axis].source_stride_multiple;
    if (axis != 0) bits |= problem_class.axes[axis].destination_stride_multiple;
  }
  return bits % 2 == 0;
}

void add_terms(const TileEstimate& estimate, CostSum& sum) {
  const double words = real(kChunkBytes / kWordBytes) / estimate.fill;
  const Choice& choice = estimate.choice;
  const TileRows& rows = estimate.tile.rows;
  const double divisions =
      length_of(choice.source.window.axes) + length_of(choice.destination.window.axes) - 2;
  estimate.add_common(estimate.source_run(), {.phases = 1}, sum);
  estimate.add_loads_through_l1(sum);
  sum.add(kIssueLoads, 2 * words);
  sum.add(kIssueStores, words);
  sum.add(kIssueDivisions, divisions * words * estimate.index_work);
  sum.add(kIssueEdgePieces, estimate.row_edges() * 2 * kWordBytes);
  sum.add(kPassesDestinationRows, 1 / real(rows.destination_row_bytes));
  sum.add(kPassesLines, 2 * words * (1 + 128 / real(rows.source_row_bytes)));
}

}  // namespace
}  // namespace nibbles

class Nibbles : public WindowedStrategy {
 public:
  Nibbles() : WindowedStrategy({.name = "nibbles"}) {}

  [[nodiscard]] std::optional<std::string> why_not(const ProblemClass& problem_class,
                                                   const Architecture&) const override {
    if (!problem_class.stages.has_nibbles)
      return "it serves only permutes that part the two 4-bit elements of a byte";
    if (auto rule = why_no_runs(problem_class)) return rule;
    if (problem_class.source_step != 1 || problem_class.source_chain[0] == 0)
      return "it needs a different contiguous axis on each side";
    if (!nibbles::has_rows_of_whole_bytes(problem_class))
      return "a row may start in the middle of a byte";
    return std::nullopt;
  }

  void list_choices(const ProblemClass& problem_class, const ChoiceSink& sink) const override {
    const PerAxis<int> destination_chain = first_axes(problem_class.destination_chain);
    for (const Int source_size : nibbles::kSourceWindows) {
      for (const Int destination_size : nibbles::kDestinationWindows) {
        const Int squares = source_size * destination_size / nibbles::kSquareNibbles;
        Choice choice{.strategy = this, .threads = threads_for(squares, 1)};
        choice.source.window = {{problem_class.source_chain[0]}, source_size, source_size};
        choice.destination.window = {{0}, destination_size, destination_size};
        grow_windows(problem_class, {}, {choice.source.window, problem_class.source_chain, 1},
                     {choice.destination.window, destination_chain, 1});
        sink(choice);
      }
    }
  }

  [[nodiscard]] Tile lay_out(const ProblemClass& problem_class,
                             const Choice& choice) const override {
    TileRows rows = rows_of(problem_class, choice);
    for (Int* nibble_count :
         {&rows.tile_bytes, &rows.source_row_bytes, &rows.destination_row_bytes})
      *nibble_count /= 2;
    return {.rows = rows, .shared_bytes = rows.destination_rows * nibbles::shared_pitch(choice)};
  }

  [[nodiscard]] Int registers(const ProblemClass&, const Choice&) const override { return 40; }

  void add_terms(const TileEstimate& estimate, CostSum& sum) const override {
    nibbles::add_terms(estimate, sum);
  }

  void add_constants(const Plan& plan, Constants& constants) const override {
    WindowedStrategy::add_constants(plan, constants);
    constants.number("kPitch", nibbles::shared_pitch(plan.choice));
  }
};

template const Strategy* instance_of<Nibbles>();

}  // namespace permuted::strategies
