#include "jit/strategies/tiled/inputs.hpp"

namespace permuted::strategies::tiled {
namespace {

// More would cost more blocks than the early loads gain.
constexpr Int kMaxEarlyRegisters = 40;

PerAxis<int> row_axes(const PerAxis<int>& whole, const Window& window) {
  PerAxis<int> axes = whole;
  axes.insert(axes.end(), window.axes.begin(), window.axes.end());
  return axes;
}

// A power of two that divides the positions at which a side's rows start, and their length.
Int row_multiple(const ProblemClass& problem_class, const PerAxis<int>& whole,
                 const Window& window) {
  return power_of_two_in(whole_elements(problem_class, whole) * (window.step | window.size),
                         kChunkBytes);
}

void stage_if_like_source(const ProblemClass& problem_class, const Choice& choice,
                          const TileRows& rows, InputRead& read) {
  const InputClass& input = problem_class.inputs[read.number];
  const Window& window = choice.shares_window ? choice.destination.window : choice.source.window;
  const PerAxis<int> axes = row_axes(choice.source.whole, window);
  if (problem_class.source_step != 1 || rows.has_source_gaps || problem_class.stages.masks > 0 ||
      !problem_class.source_remap.empty() || axes.empty() || axes.size() > input.chain.size() ||
      !std::equal(axes.begin(), axes.end(), input.chain.begin()))
    return;
  read.way = Way::kStaged;
  // A load lands in shared memory as aligned as the source's row does.
  const Int widest =
      std::min({input.alignment / input.element_bytes,
                std::min(rows.source_alignment, kChunkBytes) / problem_class.element_bytes,
                row_multiple(problem_class, choice.source.whole, window)});
  read.elements_per_load =
      power_of_two_in(extent_multiple(problem_class, axes), std::max<Int>(widest, 1));
}

Int registers_held(const InputRead& read, const ProblemClass& problem_class, const Choice& choice,
                   const TileRows& rows) {
  const Int vector = rows.vector_bytes / problem_class.destination_element_bytes;
  return read.registers(vector) * ceil_div(rows.tile_bytes / rows.vector_bytes, choice.threads);
}

}  // namespace

InputReads plan_inputs(const ProblemClass& problem_class, const Choice& choice,
                       const TileRows& rows) {
  if (problem_class.inputs.empty()) return {};
  const TileSide& row = choice.destination;
  InputReads reads =
      plan_reads(problem_class, std::max<std::size_t>(row_axes(row.whole, row.window).size(), 1),
                 rows.vector_bytes / problem_class.destination_element_bytes,
                 row_multiple(problem_class, row.whole, row.window));
  Int early = 0;
  for (InputRead& read : reads) {
    if (read.way == Way::kGathered) stage_if_like_source(problem_class, choice, rows, read);
    if (read.way != Way::kVector || !read.is_dense) continue;
    early += registers_held(read, problem_class, choice, rows);
    read.is_early = early <= kMaxEarlyRegisters;
  }
  return reads;
}

void place_staged_inputs(const ProblemClass& problem_class, Int fetched_bytes, Tile& tile) {
  for (InputRead& read : tile.inputs) {
    if (read.way != Way::kStaged) continue;
    read.shared_offset = round_up(tile.shared_bytes, kChunkBytes);
    tile.shared_bytes =
        read.shared_offset + fetched_bytes / problem_class.element_bytes * read.element_bytes;
  }
}

Int registers_for_inputs(const ProblemClass& problem_class, const Choice& choice,
                         const TileRows& rows) {
  Int registers = 0;
  for (const InputRead& read : plan_inputs(problem_class, choice, rows)) {
    if (read.is_early || read.way == Way::kStaged)
      registers += std::min(registers_held(read, problem_class, choice, rows), kMaxEarlyRegisters);
  }
  return registers;
}

}  // namespace permuted::strategies::tiled
