#include "tests/support/cases/quantized.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/cpu/host_quantize.hpp"
#include "tests/support/cases/numbers.hpp"

namespace permuted::test {
namespace {

void add_options(Random& random, Quantization& quantization) {
  const std::string& recipe = quantization.recipe;
  const bool has_floats = recipe.starts_with("fp8");
  if (!recipe.ends_with('4') && random.one_in(3)) quantization.element_dtype = "e5m2";
  if (recipe.starts_with("mx") && random.one_in(2)) quantization.rounding = "ocp";
  quantization.power_of_two = has_floats && random.one_in(3);
  if ((recipe == "fp8_tensor" || recipe == "nvfp4") && !quantization.power_of_two &&
      random.one_in(2)) {
    (has_floats ? quantization.scale : quantization.maximum) =
        random.one_in(2) ? Operand{.value = 3.7} : Operand{.dtype = "float32"};
  }
  std::vector<const char*> layouts{"plain"};
  if (recipe != "fp8_tensor")
    layouts.insert(layouts.end(), {"column_major", "column_major_padded"});
  if (recipe == "fp8_128x128") layouts.push_back("transposed_padded");
  if (recipe.starts_with("mx") || (quantization.power_of_two && recipe.ends_with("128")))
    layouts.push_back("packed_int32");
  if (!has_floats) layouts.insert(layouts.end(), 2, kBlockedScales);
  quantization.scale_layout = layouts[random.between(0, std::ssize(layouts) - 1)];
}

std::vector<Int> random_matrices(Random& random, const std::string& recipe) {
  if (recipe == "fp8_row" && random.one_in(2))
    return {random.between(1, 3), random.pick({200, 512, 1001, 3000, 7168, 16384, 16391, 40000})};
  const auto extent = [&] {
    return random.one_in(30) ? 0 : random.pick({1, 2, 7, 16, 33, 64, 120, 128, 129, 160, 255, 272});
  };
  std::vector<Int> shape;
  while (shape.size() < 2 && random.one_in(3))
    shape.push_back(random.one_in(20) ? 0 : random.between(1, 2));
  shape.insert(shape.end(), {extent(), extent()});
  return shape;
}

// In any order, with gaps, steps and flips.
std::vector<Int> scattered_strides(Random& random, std::span<const Int> shape) {
  std::vector<Int> strides(shape.size());
  std::vector<Int> order = random.permutation(std::ssize(shape));
  if (random.one_in(2)) std::ranges::sort(order, std::greater());
  Int stride = random.one_in(6) ? 2 : 1;
  for (const Int axis : order) {
    strides[axis] = random.one_in(8) ? -stride : stride;
    stride = stride * std::max<Int>(shape[axis], 1) + random.pick({0, 0, 1, 16});
  }
  return strides;
}

// Neighbours are of like size, and sizes change along the way.
void fill_values(const QuantizeCase& given, std::span<std::byte> bytes) {
  Random random(2);
  const std::string& dtype = given.quantization.dtype;
  const Int width = parse_dtype(dtype).bytes;
  const Int widest = dtype == "float16" ? 14 : 125;
  int power = 0;
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    if (random.one_in(150))
      power = static_cast<int>(random.one_in(6) ? random.between(-widest - 25, widest)
                                                : random.between(-4, 4));
    double value = std::ldexp(static_cast<double>(random.between(-(1 << 24), 1 << 24)), power - 24);
    if (given.has_specials && random.one_in(3000))
      value = random.pick<double>({NAN, INFINITY, -INFINITY});
    write_number(dtype, value, false, &bytes[at]);
    if (std::isnan(value)) bytes[at + width - 1] |= std::byte{0x80};
  }
}

}  // namespace

QuantizeProblem QuantizeCase::problem() const {
  QuantizeProblem lowered = lower(quantization, direction);
  for (Part& part : lowered.parts.items) {
    if (!is_aligned) part.view.alignment = part.view.dtype.alignment;
  }
  return lowered;
}

std::string QuantizeCase::text() const {
  std::string all = fmt::format("{} aligned={}", to_string(variant()), is_aligned);
  for_each_field(quantization, [&]<class Value>(const auto& field, const Value& value) {
    if constexpr (std::is_same_v<Value, Integers>) {
      all += fmt::format(" {}=({})", field.name, fmt::join(value, ","));
    } else if constexpr (!std::is_same_v<Value, Operand>) {
      all += fmt::format(" {}={}", field.name, value);
    }
  });
  return all;
}

QuantizeCase random_quantize_case(Random& random) {
  QuantizeCase each{
      .quantization = {.recipe = random.pick({"fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor",
                                              "mxfp8", "mxfp4", "nvfp4"}),
                       .dtype = random.pick({"bfloat16", "float16", "float32"})},
      .direction = random.one_in(4) ? Direction::kDequantize : Direction::kQuantize,
      .is_aligned = !random.one_in(4),
      .has_specials = random.one_in(3)};
  Quantization& quantization = each.quantization;
  add_options(random, quantization);
  quantization.shape = random_matrices(random, quantization.recipe);
  quantization.columns = random.one_in(2);
  quantization.rows = !quantization.columns || random.one_in(2);
  const QuantizeProblem dense = lower(quantization, Direction::kQuantize);
  for (const PartId id : kPartIds) {
    if (kPartStrides[id] != nullptr && dense.parts[id].exists() && random.one_in(3))
      quantization.*kPartStrides[id] = scattered_strides(random, as_span(dense.parts[id].shape));
  }
  return each;
}

std::vector<QuantizeCase> cases_for(Pass stand_in, const std::vector<Int>& shape) {
  std::vector<QuantizeCase> cases;
  for (const char* recipe : {"fp8_1x128", "mxfp8", "mxfp4", "nvfp4"}) {
    if (stand_in == Pass::kTall) {
      cases.push_back({{.recipe = recipe, .dtype = "bfloat16", .shape = shape, .columns = true}});
      continue;
    }
    cases.push_back({{recipe, "bfloat16", shape}, Direction::kQuantize});
    cases.push_back({{recipe, "float32", shape}, Direction::kDequantize});
  }
  if (stand_in == Pass::kDense) return cases;
  for (const auto& [recipe, layout] :
       {std::pair("fp8_128x128", "plain"), std::pair("fp8_128x128", "packed_int32"),
        std::pair("fp8_128x128", "transposed_padded"), std::pair("fp8_row", "plain"),
        std::pair("fp8_tensor", "plain"), std::pair("mxfp8", kBlockedScales)}) {
    QuantizeCase& each = cases.emplace_back(cases.front());
    each.quantization.recipe = recipe;
    each.quantization.scale_layout = layout;
    each.quantization.power_of_two = each.quantization.scale_layout == "packed_int32";
  }
  return cases;
}

QuantizeArena::QuantizeArena(const QuantizeCase& given) : problem_(given.problem()) {
  Int end = 0;
  for (const PartId id : kPartIds) {
    const View& view = problem_.parts[id].view;
    origins_[id] =
        round_up(end + 64 - view.span.begin, kFullAlignment) + view.alignment % kFullAlignment;
    end = origins_[id] + view.span.end;
  }
  expected_.resize(end + 64);
  storage_.resize(expected_.size() + kFullAlignment);
  skip_ = (0 - reinterpret_cast<std::uintptr_t>(storage_.data())) % kFullAlignment;
  Random(1).fill(memory());
  if (given.direction == Direction::kQuantize) fill_values(given, bytes_of(PartId::kValues));
  if (problem_.parts[PartId::kGiven].exists())
    write_number("float32", given.has_specials ? -1 : 0.37, false, bytes_of(PartId::kGiven).data());
  std::ranges::copy(memory(), expected_.begin());
  run_on_host(problem_, pointers(expected_.data()));
}

Addresses QuantizeArena::pointers(void* base) const {
  Addresses all;
  for (const PartId id : kPartIds) {
    if (problem_.parts[id].view.has_memory())
      all.set(id, static_cast<std::byte*>(base) + origins_[id]);
  }
  return all;
}

std::span<std::byte> QuantizeArena::bytes_of(PartId id) {
  const Span& span = problem_.parts[id].view.span;
  return memory().subspan(origins_[id] + span.begin, span.bytes());
}

std::string QuantizeArena::mismatch() {
  const auto [wrong, right] = std::ranges::mismatch(memory(), expected_);
  if (wrong == memory().end()) return "";
  const Int at = wrong - memory().begin();
  const PartId id = *std::ranges::find_if(kPartIds, [&](PartId each) {
    return at < origins_[each] + problem_.parts[each].view.span.end || each == kPartIds.back();
  });
  return fmt::format("byte {} of {} is {:#x}, not {:#x}", at - origins_[id], kPartNames[id],
                     static_cast<int>(*wrong), static_cast<int>(*right));
}

}  // namespace permuted::test
