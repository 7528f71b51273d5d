#include "core/quantize/launches.hpp"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "core/base/error.hpp"
#include "core/launch/fast_divisor.hpp"

namespace permuted {
namespace {

using quantizing::Access;
using quantizing::kRun;
using quantizing::kTileColumns;

constexpr Int kTileThreads = 256;
// Smaller blocks are a little faster, where their threads share nothing.
constexpr Int kLoneRowThreads = 128;
// A patch has this many rows where a tile must be square, and for 4-bit codes, which leave few
// instructions to spare. Else it has half as many, so that a few tokens are done sooner.
constexpr Int kSquarePatchRows = 8;
constexpr Int kMaxRowThreads = 512;
constexpr Int kRowPatchRows = 4;
// Up to this many elements, kFew is the quicker.
constexpr Int kFewElements = 1'500'000;
// On an H100, tall tiles lose up to a fifth at 4 million elements, tie at 8 million, and gain a
// tenth at 12 million.
constexpr Int kTallElements = 10'000'000;
// With fewer, a quarter of two tall tiles is empty, and they gain next to nothing.
constexpr Int kTallRows = 385;

// `run_bytes` is what a thread reads or writes of a row at once.
bool has_aligned_runs(const quantizing::Matrix& matrix, const View& view, Int run_bytes,
                      const Matrices& matrices) {
  Int bits = view.alignment | matrix.row_stride;
  for (std::size_t i = 0; i < matrices.batch.size(); ++i) bits |= matrix.start.batch_strides[i];
  return matrix.column_stride == view.dtype.bytes && matrices.arguments.columns % kRun == 0 &&
         power_of_two_in(bits, run_bytes) == run_bytes;
}

Access access_of_values(const QuantizeProblem& problem, const Matrices& matrices) {
  const quantizing::Matrix& matrix = matrices.arguments.values;
  const View& view = problem.parts[PartId::kValues].view;
  if (has_aligned_runs(matrix, view, 16, matrices)) return Access::kAligned;
  const bool is_turned =
      matrix.row_stride == view.dtype.bytes && matrix.column_stride != view.dtype.bytes;
  return is_turned && problem.direction == Direction::kDequantize ? Access::kTurned : Access::kAny;
}

// Two codes that share a byte are neighbours in their line, so those are never written otherwise.
Access access_of_codes(const QuantizeProblem& problem, const Matrices& matrices, bool is_across) {
  const std::optional<OutputParts>& parts = is_across ? matrices.across : matrices.down;
  if (!parts) return Access::kNone;
  const quantizing::Matrix& matrix =
      (is_across ? matrices.arguments.across : matrices.arguments.down).codes;
  const bool has_pairs = problem.scheme.codes_per_byte() == 2;
  if (!is_across && (has_pairs || matrix.row_stride == 1 || matrix.column_stride != 1))
    return Access::kTurned;
  if (has_aligned_runs(matrix, problem.parts[parts->codes].view,
                       kRun / problem.scheme.codes_per_byte(), matrices))
    return Access::kAligned;
  const bool can_turn = is_across && !has_pairs && problem.direction == Direction::kQuantize;
  return can_turn && matrix.row_stride == 1 && matrix.column_stride != 1 ? Access::kTurned
                                                                         : Access::kAny;
}

// Whether no patch is turned, and no scale belongs to some of a tile's rows but not to others.
bool has_independent_rows(const Variant& variant) {
  using quantizing::Reach;
  return variant.down == Access::kNone && variant.across != Access::kTurned &&
         variant.values != Access::kTurned &&
         (variant.direction == Direction::kDequantize || variant.scheme.reach == Reach::kBlock ||
          variant.scheme.reach == Reach::kTensor);
}

bool has_dense_pass(const Variant& variant) {
  return has_independent_rows(variant) && variant.scheme.reach == quantizing::Reach::kBlock &&
         variant.values == Access::kAligned && variant.across == Access::kAligned;
}

// With wider values or a second staged output, only one tall tile would fit on an SM.
bool has_tall_pass(const Variant& variant) {
  return variant.down == Access::kTurned && bytes_of(variant.scheme.format) == 2 &&
         variant.values == Access::kAligned &&
         (variant.across == Access::kAligned || variant.across == Access::kNone);
}

Int elements_of(const Matrices& matrices) {
  return saturating_product(matrices.arguments.rows * matrices.arguments.columns,
                            saturating_product(matrices.batch));
}

bool is_dense(const Scheme& scheme, const Matrices& matrices) {
  const quantizing::Arguments& arguments = matrices.arguments;
  const quantizing::Scales& scales = arguments.across.scales;
  const Int columns = arguments.columns;
  const Int elements = elements_of(matrices);
  const Int scale_bytes = bytes_of_scale(scheme.rule);
  const Int pitch = scales.blocks * scale_bytes;
  return matrices.batch.empty() && columns % scheme.block == 0 && elements > 0 &&
         elements % kTileColumns == 0 && std::in_range<std::uint32_t>(elements / kTileColumns) &&
         arguments.values.row_stride == columns * bytes_of(scheme.format) &&
         arguments.across.codes.row_stride == columns / scheme.codes_per_byte() &&
         scales.padded_lines == scales.lines && scales.padded_blocks == scales.blocks &&
         std::ranges::equal(scales.line_strides, std::array{pitch, 32 * pitch, 128 * pitch}) &&
         std::ranges::equal(scales.block_strides, std::array{scale_bytes, 4 * scale_bytes});
}

// An empty tensor may have very many lines. One block writes what belongs to the whole of it.
bool has_nothing_in_tiles(const Variant& variant, const Matrices& matrices) {
  const quantizing::Arguments& arguments = matrices.arguments;
  const auto has_scales = [&](const quantizing::Output& output) {
    return variant.scheme.reach != quantizing::Reach::kTensor && output.scales.padded_lines > 0 &&
           output.scales.padded_blocks > 0;
  };
  return (arguments.rows == 0 || arguments.columns == 0) && !has_scales(arguments.across) &&
         !has_scales(arguments.down);
}

// One block takes a whole row, with as few idle threads as powers of two allow.
void fit_to_row(Variant& variant, Int length) {
  const auto runs = static_cast<Int>(std::bit_ceil<std::uint64_t>(ceil_div(length, kRun)));
  variant.threads = std::clamp<Int>(runs / kRowPatchRows, 32, kMaxRowThreads);
  variant.patch_rows = std::clamp<Int>(runs / variant.threads, 1, kRowPatchRows);
  if (variant.across == Access::kTurned) variant.across = Access::kAny;
}

boxes::Extent grid_extent(Int count) {
  const FastDivisor<std::uint32_t, std::uint64_t> divisor(count);
  return {static_cast<unsigned>(count), divisor.magic, divisor.shift};
}

// How many blocks there are across and down one matrix.
std::pair<Int, Int> blocks_in_matrix(const Variant& variant, const Matrices& matrices, Pass pass) {
  const Int rows = matrices.arguments.rows;
  const Int columns = matrices.arguments.columns;
  if (pass == Pass::kRows) return {1, rows};
  if (pass == Pass::kClear || pass == Pass::kFinish)
    return {ceil_div(std::max(matrices.across ? rows : 0, columns), variant.threads), 1};
  const auto [threads, patch_rows] = variant.shape_of(pass);
  const Int tile_rows = threads / quantizing::kLanesPerRow * patch_rows;
  if (pass == Pass::kDense) return {1, ceil_div(elements_of(matrices) / kTileColumns, tile_rows)};
  // The tiles must also cover the padding of the scales.
  const Int lines = std::max<Int>(rows, matrices.arguments.across.scales.padded_lines);
  return {ceil_div(columns, kTileColumns), ceil_div(lines, tile_rows)};
}

Variant variant_for(const QuantizeProblem& problem, const Matrices& matrices) {
  using quantizing::Reach;
  Variant variant{.direction = problem.direction,
                  .scheme = problem.scheme,
                  .values = access_of_values(problem, matrices),
                  .across = access_of_codes(problem, matrices, true),
                  .down = access_of_codes(problem, matrices, false),
                  .threads = kTileThreads,
                  .patch_rows = kSquarePatchRows / 2};
  if (problem.direction == Direction::kDequantize) {
    variant.scheme.is_given = false;
  } else if (matrices.down || problem.scheme.reach == Reach::kSquare ||
             problem.scheme.codes_per_byte() == 2) {
    variant.patch_rows = kSquarePatchRows;
  } else if (problem.scheme.reach == Reach::kLine && matrices.arguments.columns <= kTileColumns) {
    variant.scheme.reach = Reach::kBlock;
  } else if (problem.scheme.reach == Reach::kLine) {
    fit_to_row(variant, matrices.arguments.columns);
  }
  const bool shares_maximum =
      problem.direction == Direction::kQuantize && problem.scheme.finds_maximum();
  if (has_independent_rows(variant) && !shares_maximum && variant.patch_rows < kSquarePatchRows)
    variant.threads = kLoneRowThreads;
  return variant;
}

struct PassGrid {
  quantizing::Grid grid;
  std::uint32_t blocks;
};

PassGrid grid_for(const Variant& variant, const Matrices& matrices, Pass pass) {
  if (pass == Pass::kClear && variant.scheme.reach != quantizing::Reach::kLine) return {{}, 1};
  // A tensor with no elements may still have scales to write.
  auto [across, down] = blocks_in_matrix(variant, matrices, pass);
  if (has_nothing_in_tiles(variant, matrices)) return {{grid_extent(1), grid_extent(1)}, 1};
  across = std::max<Int>(across, 1);
  down = std::max<Int>(down, 1);
  const std::uint32_t blocks =
      checked_blocks(saturating_product(across * down, saturating_product(matrices.batch)));
  quantizing::Grid grid{grid_extent(across), grid_extent(down)};
  for (const Int extent : matrices.batch) grid.batch[grid.batch_rank++] = grid_extent(extent);
  return {grid, blocks};
}

}  // namespace

std::string_view name_of(Pass pass) {
  constexpr std::array<std::string_view, 9> kPassNames{
      "clear", "measure", "tiles", "finish", "rows", "dequantize", "few", "dense", "tall"};
  return kPassNames.at(static_cast<std::size_t>(pass));
}

bool is_stand_in(Pass pass) { return pass >= Pass::kFew; }

PerAxis<Pass> Variant::passes() const {
  using enum Pass;
  const bool quantizes = direction == Direction::kQuantize;
  const bool measures_lines = main_pass() == kTiles && scheme.reach == quantizing::Reach::kLine;
  PerAxis<Pass> all;
  if (measures_lines || (quantizes && scheme.finds_maximum())) {
    all.push_back(kClear);
    if (!scheme.is_given) all.push_back(kMeasure);
  }
  all.push_back(main_pass());
  if (measures_lines) all.push_back(kFinish);
  if (has_independent_rows(*this)) all.push_back(kFew);
  if (has_dense_pass(*this)) all.push_back(kDense);
  if (has_tall_pass(*this)) all.push_back(kTall);
  return all;
}

Pass Variant::main_pass() const {
  if (direction == Direction::kDequantize) return Pass::kDequantize;
  return scheme.reach == quantizing::Reach::kLine && down == Access::kNone ? Pass::kRows
                                                                           : Pass::kTiles;
}

BlockShape Variant::shape_of(Pass pass) const {
  if (pass == Pass::kFew) return {threads, 1};
  if (pass == Pass::kTall) return {2 * threads, patch_rows};
  if (pass != Pass::kDense) return {threads, patch_rows};
  const bool is_short_of_work = direction == Direction::kDequantize || scheme.codes_per_byte() == 2;
  return {kLoneRowThreads, is_short_of_work ? 2 : 1};
}

std::string to_string(const Variant& variant) {
  const auto number = [](auto value) { return static_cast<int>(value); };
  const Scheme& scheme = variant.scheme;
  return fmt::format(
      "direction={} format={} element={} rule={} reach={} block={} given={} values={} across={} "
      "down={} threads={} rows={}",
      number(variant.direction), name_of(scheme.format), number(scheme.element),
      number(scheme.rule), number(scheme.reach), scheme.block, scheme.is_given,
      number(variant.values), number(variant.across), number(variant.down), variant.threads,
      variant.patch_rows);
}

std::size_t hash_value(const Variant& variant) {
  return static_cast<std::size_t>(variant.scheme.rule) * 1024 + variant.threads;
}

std::string entry_of(Pass pass) { return fmt::format("permuted_quantize_{}", name_of(pass)); }

KernelConfig config_of(const Variant& variant) {
  KernelConfig config{.threads = variant.threads, .variant = to_string(variant)};
  for (const Pass pass : variant.passes()) config.passes.push_back(entry_of(pass));
  return config;
}

QuantizeForm::QuantizeForm(const QuantizeProblem& problem)
    : matrices(matrices_of(problem)),
      variant(variant_for(problem, matrices)),
      pointers(pointers_in_arguments(problem, matrices)) {}

PerAxis<Pass> able_passes(const QuantizeForm& form) {
  PerAxis<Pass> able{form.variant.main_pass()};
  for (const Pass pass : form.variant.passes()) {
    if (pass == Pass::kDense ? is_dense(form.variant.scheme, form.matrices) : is_stand_in(pass))
      able.push_back(pass);
  }
  return able;
}

Pass fastest_of(const PerAxis<Pass>& able, const QuantizeForm& form) {
  const auto has = [&](Pass pass) { return std::ranges::find(able, pass) != able.end(); };
  const quantizing::Arguments& arguments = form.matrices.arguments;
  const Int elements = elements_of(form.matrices);
  if (has(Pass::kDense)) return Pass::kDense;
  if (has(Pass::kFew) && elements <= kFewElements) return Pass::kFew;
  if (has(Pass::kTall) && elements >= kTallElements && arguments.rows >= kTallRows &&
      arguments.down.codes.column_stride % kSectorBytes != 0)
    return Pass::kTall;
  return form.variant.main_pass();
}

Launches bind_passes(const QuantizeForm& form, Pass in_place_of_main) {
  const Variant& variant = form.variant;
  const PerAxis<Pass> passes = variant.passes();
  Launches launches;
  for (const Pass each : passes) {
    if (is_stand_in(each)) break;
    const Pass pass = each == variant.main_pass() ? in_place_of_main : each;
    const auto [grid, blocks] = grid_for(variant, form.matrices, pass);
    if (blocks == 0) continue;
    quantizing::Arguments arguments = form.matrices.arguments;
    arguments.grid = grid;
    if (pass == Pass::kDense) arguments.rows = elements_of(form.matrices) / kTileColumns;
    launches
        .emplace_back(Launch{
            .entry = static_cast<std::size_t>(std::ranges::find(passes, pass) - passes.begin()),
            .blocks = blocks,
            .threads = static_cast<std::uint32_t>(variant.shape_of(pass).threads),
            .pointers = form.pointers})
        .add_struct(arguments);
  }
  return launches;
}

Launches bind_passes(const QuantizeForm& form) {
  return bind_passes(form, fastest_of(able_passes(form), form));
}

}  // namespace permuted
