#include "tests/support/cases/evaluations.hpp"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

#include "core/cpu/host_copy.hpp"
#include "tests/support/cases/numbers.hpp"

namespace permuted::test {
namespace {

// One that is broadcast along none is the destination, or may be.
Evaluation::Input random_array(Random& random, std::string name, std::string dtype,
                               const std::vector<Int>& shape, bool may_broadcast) {
  const Int rank = std::ssize(shape);
  std::vector<Int> inner_first = random.permutation(rank);
  if (!random.one_in(3)) std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (rank > 1 && random.one_in(3)) std::swap(inner_first[0], inner_first[1]);
  const Int width = parse_dtype(dtype).bytes;
  Evaluation::Input array{std::move(name), std::move(dtype), shape, std::vector<Int>(rank),
                          random.one_in(4) ? width << random.between(0, 2) : 0};
  for (Int stride = random.one_in(12) ? 2 : 1; const Int axis : inner_first) {
    if (may_broadcast && random.one_in(5)) array.shape[axis] = 1;
    array.strides[axis] = random.one_in(16) ? -stride : stride;
    stride = stride * array.shape[axis] + (random.one_in(6) ? random.pick({1, 8}) : 0);
  }
  return array;
}

// It uses each of the names.
std::string random_text(Random& random, const std::vector<std::string>& names, bool is_complex) {
  std::string text = names[0];
  for (std::size_t i = 1; i < names.size(); ++i) {
    const char* form = random.pick({"({} + {})", "({} * {})", "({} * 1.5 - {})", "fma({}, {}, 3)"});
    if (!is_complex && random.one_in(2)) {
      form = random.pick({"maximum({}, {})", "({} / {})", "bfloat16({} * {})",
                          "where({1} < 0.5, {0}, {1})", "(sqrt(abs({})) + ({} == 0))"});
    }
    text = fmt::format(fmt::runtime(form), text, names[i]);
  }
  return names.size() == 1 && random.one_in(2) ? text + " * 3" : text;
}

}  // namespace

Evaluation random_evaluation(Random& random, Int max_elements) {
  Evaluation evaluation;
  for (Int left = max_elements, rank = random.between(1, 4); rank > 0 && left > 1; --rank) {
    const Int extent =
        random.pick({random.between(2, 9), random.between(2, 150), Int{8} << random.between(0, 4)});
    left /= evaluation.shape.emplace_back(std::min(extent, left));
  }
  const bool is_complex = random.one_in(8);
  const auto any_type = [&]() -> std::string {
    return is_complex ? random.pick({"complex32", "complex64", "complex128"})
                      : kNumberTypes[random.between(0, std::ssize(kNumberTypes) - 1)];
  };
  const std::string usual =
      is_complex ? any_type() : random.pick({"bfloat16", "float16", "float32"});
  const auto type = [&] { return random.one_in(3) ? any_type() : usual; };
  const Evaluation::Input out = random_array(random, "out", type(), evaluation.shape, false);
  evaluation.destination_dtype = out.dtype;
  evaluation.destination_strides = out.strides;
  evaluation.destination_alignment = out.alignment;
  std::vector<std::string> names;
  for (Int count = random.pick({1, 2, 2, 2, 3, 3, 4, 8}); count > 0; --count) {
    evaluation.inputs.push_back(
        random_array(random, fmt::format("a{}", count), type(), evaluation.shape, true));
  }
  if (random.one_in(4))
    evaluation.inputs[random.between(0, std::ssize(evaluation.inputs) - 1)] = out;
  for (const Evaluation::Input& input : evaluation.inputs) names.push_back(input.name);
  evaluation.expression = random_text(random, names, is_complex);
  return evaluation;
}

std::string describe(const Evaluation& evaluation) {
  std::string text =
      fmt::format("{} -> {} ({}):({}) @{}", evaluation.expression, evaluation.destination_dtype,
                  fmt::join(evaluation.shape, ","), fmt::join(evaluation.destination_strides, ","),
                  evaluation.destination_alignment);
  for (const Evaluation::Input& input : evaluation.inputs) {
    text +=
        fmt::format("; {} {} ({}):({}) @{}", input.name, input.dtype, fmt::join(input.shape, ","),
                    fmt::join(input.strides, ","), input.alignment);
  }
  return text;
}

PlannedEvaluation random_planned_evaluation(Random& random, const Architecture& architecture) {
  const Evaluation evaluation = random_evaluation(random, random.pick({300, 10'000, 40'000}));
  return {evaluation, any_plan(random, canonicalize(lower(evaluation)), architecture)};
}

EvaluationArena::EvaluationArena(const Evaluation& evaluation) {
  places_[kDestination] = add({"", evaluation.destination_dtype, evaluation.shape,
                               evaluation.destination_strides, evaluation.destination_alignment},
                              evaluation.shape);
  for_each_array(evaluation, [&](OperandId id, const Evaluation::Input& input) {
    places_[id] = input.name == "out" ? places_[kDestination] : add(input, evaluation.shape);
  });
  expected_.resize(end_ + kFullAlignment);
  storage_.resize(expected_.size() + kFullAlignment);
  skip_ = (0 - reinterpret_cast<std::uintptr_t>(storage_.data())) % kFullAlignment;
  Random(end_).fill(memory());
  std::ranges::copy(memory(), expected_.begin());
  work_out_expected(evaluation);
}

EvaluationArena::Place EvaluationArena::add(const Evaluation::Input& array,
                                            const std::vector<Int>& shape) {
  Place place{.width = parse_dtype(array.dtype).bytes, .offsets = {0}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Int step = array.shape[axis] == 1 ? 0 : array.strides[axis] * place.width;
    for (const Int outer : std::exchange(place.offsets, {})) {
      for (Int i = 0; i < shape[axis]; ++i) place.offsets.push_back(outer + i * step);
    }
  }
  const auto [least, most] = std::ranges::minmax(place.offsets);
  place.origin = round_up(end_ + kFullAlignment - least, kFullAlignment) + array.alignment;
  place.low = place.origin + least;
  end_ = place.high = place.origin + most + place.width;
  return place;
}

void EvaluationArena::work_out_expected(Evaluation evaluation) {
  const Place& result = places_[kDestination];
  const Int count = std::ssize(result.offsets);
  PerOperand<std::vector<std::byte>> rows;
  Addresses dense;
  for (OperandId id = 0; id < kOperandCount; ++id) {
    for (const Place& place = places_[id]; const Int offset : place.offsets) {
      const auto element = memory().subspan(place.origin + offset, place.width);
      rows[id].insert(rows[id].end(), element.begin(), element.end());
    }
    dense.set(id, rows[id].data());
  }
  for (Evaluation::Input& input : evaluation.inputs) input = {input.name, input.dtype, {count}};
  evaluation.shape = evaluation.destination_strides = {};
  host_copy(lower(evaluation), dense);
  for (Int i = 0; i < count; ++i) {
    std::memcpy(&expected_[result.origin + result.offsets[i]],
                &rows[kDestination][i * result.width], result.width);
  }
}

Addresses EvaluationArena::addresses(void* base) const {
  Addresses all;
  for (OperandId id = 0; id < kOperandCount; ++id) {
    if (places_[id].width > 0) all.set(id, static_cast<std::byte*>(base) + places_[id].origin);
  }
  return all;
}

std::string EvaluationArena::mismatch() {
  const auto wrong = std::ranges::mismatch(expected_, memory()).in1;
  if (wrong == expected_.end()) return "";
  return fmt::format("a wrong byte at offset {} of the destination",
                     wrong - expected_.begin() - places_[kDestination].origin);
}

}  // namespace permuted::test
