#include "core/quantize/matrices.hpp"

#include <cstddef>
#include <cstring>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr OutputParts kAlongRows{PartId::kData, PartId::kScales};
constexpr OutputParts kAlongColumns{PartId::kDataT, PartId::kScalesT};

// In bytes. `axis` counts from the end: -1 is the last.
Int stride_from_end(const Part& part, Int axis) {
  return part.view.strides.end()[axis] * part.view.dtype.bytes;
}

struct BatchAxis {
  Int extent;
  PerPart<Int> strides;
};

class MatrixMaker {
 public:
  explicit MatrixMaker(const QuantizeProblem& problem)
      : problem_(problem), values_(problem.parts[PartId::kValues]) {}

  Matrices make() && {
    read_batch();
    is_swapped_ = wants_swap();
    for (const OutputParts& parts : {kAlongRows, kAlongColumns}) {
      if (!problem_.parts[parts.codes].exists()) continue;
      const bool is_across = (parts.codes == PartId::kData) != is_swapped_;
      (is_across ? result_.across : result_.down) = parts;
    }
    place_values();
    if (result_.across) arguments().across = output_of(*result_.across, true);
    if (result_.down) arguments().down = output_of(*result_.down, false);
    while (!batch_.empty() && fold_into_rows(batch_.front())) batch_.erase(batch_.begin());
    place_batch();
    arguments().given_value = problem_.given_value;
    return std::move(result_);
  }

 private:
  quantizing::Arguments& arguments() { return result_.arguments; }

  void read_batch() {
    for (Int axis = std::ssize(values_.shape) - 3; axis >= 0; --axis) {
      BatchAxis next{values_.shape[axis]};
      has_no_matrix_ |= next.extent == 0;
      for (const PartId id : kPartIds) {
        const View& view = problem_.parts[id].view;
        if (!view.strides.empty()) next.strides[id] = view.strides[axis] * view.dtype.bytes;
      }
      const auto continues = [&](PartId id) {
        return next.strides[id] == batch_.back().strides[id] * batch_.back().extent;
      };
      if (next.extent == 1) continue;
      if (!batch_.empty() && std::ranges::all_of(kPartIds, continues)) {
        batch_.back().extent *= next.extent;
      } else {
        batch_.push_back(next);
      }
    }
    if (has_no_matrix_) batch_.clear();
  }

  // Dequantising reads only an `across` output, and can turn its values as it writes them.
  [[nodiscard]] bool wants_swap() const {
    if (problem_.direction == Direction::kDequantize)
      return !problem_.parts[PartId::kData].exists();
    const Int bytes = values_.view.dtype.bytes;
    return stride_from_end(values_, -2) == bytes && stride_from_end(values_, -1) != bytes &&
           values_.shape.back() > 1;
  }

  void place_values() {
    const auto [row_axis, column_axis] = is_swapped_ ? std::pair(-1, -2) : std::pair(-2, -1);
    arguments().rows = has_no_matrix_ ? 0 : values_.shape.end()[row_axis];
    arguments().columns = has_no_matrix_ ? 0 : values_.shape.end()[column_axis];
    arguments().values.row_stride = stride_from_end(values_, row_axis);
    arguments().values.column_stride = stride_along(values_, column_axis);
  }

  // An axis of one element counts as contiguous, so that such a shape needs no kernel of its own.
  static Int stride_along(const Part& part, Int axis) {
    return part.shape.end()[axis] <= 1 ? part.view.dtype.bytes : stride_from_end(part, axis);
  }

  quantizing::Output output_of(const OutputParts& parts, bool is_across) {
    const Part& codes = problem_.parts[parts.codes];
    const Int lines = is_across ? arguments().rows : arguments().columns;
    const Int length = is_across ? arguments().columns : arguments().rows;
    quantizing::Output output{
        .codes = {.row_stride = stride_from_end(codes, -2),
                  .column_stride = stride_along(codes, -1)},
        .scales = scales_of(problem_.parts[parts.scales], problem_.scale_counts(lines, length))};
    if (!is_across) std::swap(output.codes.row_stride, output.codes.column_stride);
    return output;
  }

  [[nodiscard]] quantizing::Scales scales_of(const Part& part, const ScaleCounts& counts) const {
    quantizing::Scales scales{.lines = counts.lines,
                              .blocks = counts.blocks,
                              .padded_lines = counts.padded_lines,
                              .padded_blocks = counts.padded_blocks,
                              .line_shift = counts.line_shift};
    if (part.shape.empty()) return scales;
    const Int last = stride_from_end(part, -1);
    if (problem_.layout == ScaleLayout::kBlocked) {
      // A tile of 128 lines and 4 blocks is (line % 32, line / 32, block), outermost first.
      set_strides(scales, {16 * last, 4 * last, 128 * counts.padded_blocks * last},
                  {last, 512 * last});
      return scales;
    }
    Int line = stride_from_end(part, -2);
    Int block = last;
    if (problem_.layout == ScaleLayout::kTransposedPadded) std::swap(line, block);
    const bool is_packed = problem_.layout == ScaleLayout::kPackedInt32;
    set_strides(scales, {line, 32 * line, 128 * line},
                {is_packed ? 1 : block, is_packed ? block : 4 * block});
    return scales;
  }

  static void set_strides(quantizing::Scales& scales, const std::array<Int, 3>& lines,
                          const std::array<Int, 2>& blocks) {
    std::ranges::copy(lines, scales.line_strides);
    std::ranges::copy(blocks, scales.block_strides);
  }

  // Where no block crosses a row, the rows of many small matrices fill tiles better as one matrix.
  bool fold_into_rows(const BatchAxis& axis) {
    if (result_.down || problem_.scheme.reach == quantizing::Reach::kSquare ||
        problem_.layout == ScaleLayout::kBlocked)
      return false;
    const Int rows = arguments().rows;
    quantizing::Output& across = arguments().across;
    const auto [codes, scales] = *result_.across;
    if (rows == 1) {
      arguments().values.row_stride = axis.strides[PartId::kValues];
      across.codes.row_stride = axis.strides[codes];
      const Int line = axis.strides[scales];
      std::ranges::copy(std::array{line, 32 * line, 128 * line}, across.scales.line_strides);
    } else if (axis.strides[PartId::kValues] != rows * arguments().values.row_stride ||
               axis.strides[codes] != rows * across.codes.row_stride ||
               axis.strides[scales] != rows * across.scales.line_strides[0]) {
      return false;
    }
    arguments().rows = across.scales.lines = across.scales.padded_lines = rows * axis.extent;
    return true;
  }

  void place_batch() {
    if (batch_.size() > quantizing::kMaxBatchAxes) {
      reject("shape: with these strides, {} batch axes cannot be merged, but the limit is {}",
             batch_.size(), quantizing::kMaxBatchAxes);
    }
    const auto place = [&](quantizing::Batched& start, PartId id) {
      for (std::size_t i = 0; i < batch_.size(); ++i)
        start.batch_strides[i] = batch_[i].strides[id];
    };
    const auto place_output = [&](quantizing::Output& output, const OutputParts& parts) {
      place(output.codes.start, parts.codes);
      place(output.scales.start, parts.scales);
    };
    place(arguments().values.start, PartId::kValues);
    if (result_.across) place_output(arguments().across, *result_.across);
    if (result_.down) place_output(arguments().down, *result_.down);
    for (const BatchAxis& axis : batch_) result_.batch.push_back(axis.extent);
  }

  const QuantizeProblem& problem_;
  const Part& values_;
  PerAxis<BatchAxis> batch_;
  bool has_no_matrix_ = false;
  bool is_swapped_ = false;
  Matrices result_;
};

}  // namespace

Matrices matrices_of(const QuantizeProblem& problem) { return MatrixMaker(problem).make(); }

PerAxis<Launch::Pointer> pointers_in_arguments(const QuantizeProblem& problem,
                                               const Matrices& matrices) {
  using quantizing::Arguments;
  PerAxis<Launch::Pointer> all;
  const auto add = [&](std::size_t position, PartId id, Int offset = 0) {
    if (problem.parts[id].exists()) all.push_back({position, static_cast<OperandId>(id), offset});
  };
  const Span& span = problem.parts[PartId::kValues].view.span;
  add(offsetof(Arguments, values.start.pointer), PartId::kValues);
  add(offsetof(Arguments, values_begin), PartId::kValues, span.begin);
  add(offsetof(Arguments, values_end), PartId::kValues, span.end);
  if (matrices.across) {
    add(offsetof(Arguments, across.codes.start.pointer), matrices.across->codes);
    add(offsetof(Arguments, across.scales.start.pointer), matrices.across->scales);
  }
  if (matrices.down) {
    add(offsetof(Arguments, down.codes.start.pointer), matrices.down->codes);
    add(offsetof(Arguments, down.scales.start.pointer), matrices.down->scales);
  }
  add(offsetof(Arguments, tensor_scale), PartId::kTensorScale);
  add(offsetof(Arguments, maximum), PartId::kMaximum);
  add(offsetof(Arguments, given), PartId::kGiven);
  return all;
}

quantizing::Arguments arguments_at(const QuantizeProblem& problem, const Matrices& matrices,
                                   const Addresses& pointers) {
  quantizing::Arguments arguments = matrices.arguments;
  for (const Launch::Pointer& each : pointers_in_arguments(problem, matrices)) {
    const std::uintptr_t address =
        reinterpret_cast<std::uintptr_t>(pointers[each.operand]) + each.offset;
    std::memcpy(reinterpret_cast<std::byte*>(&arguments) + each.position, &address, sizeof address);
  }
  return arguments;
}

}  // namespace permuted
