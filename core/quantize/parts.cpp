#include "core/quantize/parts.hpp"

#include <fmt/format.h>

#include "core/base/error.hpp"
#include "core/launch/addresses.hpp"
#include "core/lower/overlap.hpp"
#include "core/lower/sides.hpp"

namespace permuted {
namespace {

constexpr DType kFloatType{"float32", 4, 4};
// The layouts that pad do so to this many scales, or to this many lines.
constexpr Int kScaleGroup = 4;
constexpr Int kBlockedLines = 128;

DType type_of_codes(const Scheme& scheme) {
  constexpr std::array<std::string_view, 3> kByElement{"float8_e4m3fn", "float8_e5m2",
                                                       "float4_e2m1fn_x2"};
  return {kByElement.at(static_cast<std::size_t>(scheme.element))};
}

DType type_of_scales(const Scheme& scheme, ScaleLayout layout) {
  if (layout == ScaleLayout::kPackedInt32) return {"int32", 4, 4};
  if (bytes_of_scale(scheme.rule) == 4) return kFloatType;
  return {scheme.has_tensor_scale() ? "float8_e4m3fn" : "float8_e8m0fnu"};
}

// The last axes of a part, with their default strides, and the stride of the batch axis before
// them.
struct Tail {
  PerAxis<Int> shape;
  PerAxis<Int> strides;
  Int size;
};

Tail row_major(Int rows, Int columns) {
  return {{rows, columns}, {std::max<Int>(columns, 1), 1}, rows * columns};
}

Tail column_major(Int rows, Int columns, Int pitch) {
  return {{rows, columns}, {1, std::max<Int>(pitch, 1)}, pitch * columns};
}

Tail tail_of_scales(ScaleLayout layout, const ScaleCounts& counts) {
  const Int pitch = round_up(counts.lines, kScaleGroup);
  switch (layout) {
    case ScaleLayout::kColumnMajor:
      return column_major(counts.lines, counts.blocks, counts.lines);
    case ScaleLayout::kColumnMajorPadded:
      return column_major(counts.lines, counts.blocks, pitch);
    case ScaleLayout::kTransposedPadded:
      return column_major(counts.padded_blocks, counts.lines, counts.padded_blocks);
    case ScaleLayout::kPackedInt32:
      return column_major(counts.lines, counts.padded_blocks / kScaleGroup, pitch);
    case ScaleLayout::kBlocked: {
      const Int size = counts.padded_lines * counts.padded_blocks;
      return {{size}, {1}, size};
    }
    default:
      return row_major(counts.lines, counts.blocks);
  }
}

class PartMaker {
 public:
  PartMaker(const Quantization& given, Direction direction)
      : given_(given), problem_{.direction = direction, .scheme = scheme_of(given)} {
    problem_.layout = scale_layout_of(given, problem_.scheme);
  }

  QuantizeProblem make() && {
    check_extents();
    if (!given_.rows && !given_.columns) reject("rows: either it or columns must be set");
    const bool quantizes = problem_.direction == Direction::kQuantize;
    const Int rows = given_.shape.end()[-2];
    const Int columns = given_.shape.back();
    add(PartId::kValues, parse_dtype(given_.dtype), row_major(rows, columns));
    if (given_.rows) add_output(PartId::kData, PartId::kScales, rows, columns);
    if (given_.columns && (quantizes || !given_.rows))
      add_output(PartId::kDataT, PartId::kScalesT, columns, rows);
    if (problem_.scheme.has_tensor_scale()) add_number(PartId::kTensorScale);
    if (quantizes && problem_.scheme.finds_maximum()) add_number(PartId::kMaximum);
    if (quantizes && problem_.scheme.is_given) take_given();
    if (quantizes) check_unused_strides();
    return std::move(problem_);
  }

 private:
  void check_extents() const {
    check_shape("shape", given_.shape);
    if (given_.shape.size() < 2)
      reject("shape: ({}) must end with rows and columns", fmt::join(given_.shape, ", "));
    // A tensor with no elements may still have a scale for each row.
    Int most = 1;
    for (const Int extent : given_.shape) most = saturating_product(most, std::max<Int>(extent, 1));
    if (most > kMaxElements)
      reject("shape: the extents of ({}) that are not 0 multiply to more than 2^40",
             fmt::join(given_.shape, ", "));
  }

  void add_output(PartId codes, PartId scales, Int lines, Int length) {
    const Scheme& scheme = problem_.scheme;
    add(codes, type_of_codes(scheme), row_major(lines, ceil_div(length, scheme.codes_per_byte())));
    if (scheme.reach == quantizing::Reach::kTensor) return add_number(scales);
    add(scales, type_of_scales(scheme, problem_.layout),
        tail_of_scales(problem_.layout, problem_.scale_counts(lines, length)));
  }

  void add(PartId id, const DType& dtype, const Tail& tail) {
    Part& part = problem_.parts[id];
    part.shape.assign(given_.shape.begin(), given_.shape.end() - 2);
    part.strides = dense_strides(as_span(part.shape));
    for (Int& stride : part.strides) stride = std::max<Int>(stride * tail.size, 1);
    part.shape.insert(part.shape.end(), tail.shape.begin(), tail.shape.end());
    part.strides.insert(part.strides.end(), tail.strides.begin(), tail.strides.end());
    place(id, dtype);
  }

  void add_number(PartId id) { place(id, kFloatType); }

  void place(PartId id, const DType& dtype) {
    Part& part = problem_.parts[id];
    const bool has_strides = kPartStrides[id] != nullptr && !(given_.*kPartStrides[id]).empty();
    if (has_strides)
      part.strides.assign((given_.*kPartStrides[id]).begin(), (given_.*kPartStrides[id]).end());
    const std::string field = has_strides ? strides_field(id) : "shape";
    part.view.name = kPartNames[id];
    part.view.is_written = problem_.is_written(id);
    part.view.dtype = dtype;
    part.view.strides = strides_of(field, as_span(part.shape), as_span(part.strides));
    part.view.span = span_of(field, as_span(part.shape), part.view.strides, dtype.bytes);
    if (!has_strides || !problem_.is_written(id) || !part.view.has_memory()) return;
    if (const Overlap overlap = overlap_within(part.shape, part.view); overlap != Overlap::kNo) {
      reject("{}: with ({}), the shape ({}) overlaps itself{}; each element needs its own place",
             field, fmt::join(part.strides, ", "), fmt::join(part.shape, ", "), doubt_of(overlap));
    }
  }

  static std::string strides_field(PartId id) {
    return id == PartId::kValues ? "strides" : fmt::format("{}_strides", kPartNames[id]);
  }

  void take_given() {
    const std::optional<double>& value = given_operand(given_).value;
    if (!value) return add_number(PartId::kGiven);
    const DefaultArithmetic arithmetic;
    problem_.given_value = static_cast<float>(*value);
  }

  void check_unused_strides() const {
    for (const PartId id : kPartIds) {
      if (kPartStrides[id] && !(given_.*kPartStrides[id]).empty() && !problem_.parts[id].exists())
        reject("{}: they are given, but there is no {}", strides_field(id), kPartNames[id]);
    }
  }

  const Quantization& given_;
  QuantizeProblem problem_;
};

// No real address has the two highest bits, and without them no difference overflows.
Int address_number(const void* pointer) {
  return static_cast<Int>(reinterpret_cast<std::uintptr_t>(pointer) << 2 >> 2);
}

void check_apart(const QuantizeProblem& problem, const Addresses& pointers, PartId written,
                 PartId other) {
  const Part& ours = problem.parts[written];
  const Part& theirs = problem.parts[other];
  const Int distance = address_number(pointers[written]) - address_number(pointers[other]);
  const Overlap overlap =
      overlap_between(ours.shape, ours.view, theirs.shape, theirs.view, distance);
  if (overlap == Overlap::kNo) return;
  reject("{0}: {1} bytes from {2}, it overlaps {2}{3}; they may share no byte", kPartNames[written],
         distance, other == PartId::kGiven ? "the given number" : kPartNames[other],
         doubt_of(overlap));
}

}  // namespace

bool QuantizeProblem::writes_nothing() const {
  return std::ranges::none_of(
      kPartIds, [&](PartId id) { return is_written(id) && parts[id].view.has_memory(); });
}

ScaleCounts QuantizeProblem::scale_counts(Int lines, Int length) const {
  using quantizing::Reach;
  const bool has_blocks = scheme.reach == Reach::kBlock || scheme.reach == Reach::kSquare;
  // DeepGEMM wants a square's scale once for each of its lines.
  const bool joins_lines = scheme.reach == Reach::kSquare && layout != ScaleLayout::kPackedInt32;
  const bool pads_blocks = layout >= ScaleLayout::kTransposedPadded;
  ScaleCounts counts{.lines = joins_lines ? ceil_div(lines, scheme.block) : lines,
                     .blocks = has_blocks ? ceil_div(length, scheme.block) : 1,
                     .line_shift = joins_lines ? 7 : 0};
  counts.padded_lines = round_up(counts.lines, layout == ScaleLayout::kBlocked ? kBlockedLines : 1);
  counts.padded_blocks = round_up(counts.blocks, pads_blocks ? kScaleGroup : 1);
  return counts;
}

QuantizeProblem lower(const Quantization& quantization, Direction direction) {
  return PartMaker(quantization, direction).make();
}

void check_addresses(const QuantizeProblem& problem, const Addresses& pointers) {
  for (const PartId id : kPartIds) check_address(problem.parts[id].view, pointers[id]);
  for (const PartId written : kPartIds) {
    if (!problem.is_written(written) || !problem.parts[written].view.has_memory()) continue;
    for (const PartId other : kPartIds) {
      if (other != written && problem.parts[other].view.has_memory())
        check_apart(problem, pointers, written, other);
    }
  }
}

std::vector<QuantizedPart> quantized_parts(const Quantization& quantization) {
  const QuantizeProblem problem = lower(quantization, Direction::kQuantize);
  std::vector<QuantizedPart> parts;
  for (const PartId id : kPartIds) {
    const Part& part = problem.parts[id];
    if (!part.exists() || !problem.is_written(id)) continue;
    parts.push_back({std::string(kPartNames[id]),
                     std::string(part.view.dtype.name),
                     {part.shape.begin(), part.shape.end()},
                     {part.strides.begin(), part.strides.end()},
                     part.view.span.bytes()});
  }
  return parts;
}

}  // namespace permuted
