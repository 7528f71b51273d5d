#include "tests/support/cases/nibbles.hpp"

#include <fmt/core.h>

#include <numeric>

namespace permuted::test {
namespace {

// Each holds the letters of its parts, outermost first.
using Groups = std::vector<std::string>;

Int extent_of_group(const std::string& group, const Permutation& permutation) {
  Int extent = 1;
  for (const char letter : group) extent *= permutation.sizes.at({letter});
  return extent;
}

Groups random_groups(Random& random, const std::vector<Int>& order) {
  Groups groups(1);
  for (const Int part : order) {
    if (!groups.back().empty() && random.one_in(3)) groups.emplace_back();
    groups.back() += static_cast<char>('a' + part);
  }
  return groups;
}

std::string text_of_groups(const Groups& groups) {
  std::string text;
  for (const std::string& group : groups) {
    text += "( ";
    for (const char letter : group) text += {letter, ' '};
    text += ") ";
  }
  return text;
}

Groups groups_in(std::string_view text) {
  Groups groups;
  for (const char c : text) {
    if (c == '(') groups.emplace_back();
    if (c >= 'a') groups.back() += c;
  }
  return groups;
}

// Rows may have gaps between them, and any axis but the last may run backwards.
std::vector<Int> random_row_strides(Random& random, const std::vector<Int>& shape, Int gap) {
  std::vector<Int> strides(shape.size(), 1);
  for (Int axis = std::ssize(shape) - 2, stride = 1; axis >= 0; --axis) {
    stride = stride * shape[axis + 1] + (random.one_in(3) ? gap : 0);
    strides[axis] = random.one_in(8) ? -stride : stride;
  }
  return strides;
}

// `held` values make one element. Returns nothing if the draw does not fill whole elements.
std::optional<Permutation> draw_parts(Random& random, Permutation permutation, Int held,
                                      bool is_regular) {
  std::vector<Int> parts(random.between(2, 7));
  std::iota(parts.begin(), parts.end(), 0);
  for (const Int part : parts) {
    permutation.sizes[{static_cast<char>('a' + part)}] =
        is_regular ? random.pick({2, 2, 2, 4, 4, 8, 8, 3, 32, 64, 96, 288, 544})
                   : random.pick({1, 2, 2, 3, 4, 5, 6, 8, 14, 40, 134, 298});
  }
  const Groups from = random_groups(random, parts);
  const Groups to = random_groups(random, random.permutation(std::ssize(parts)));
  permutation.pattern = text_of_groups(from) + "-> " + text_of_groups(to);
  std::vector<Int> result;
  for (const std::string& group : from)
    permutation.shape.push_back(extent_of_group(group, permutation));
  for (const std::string& group : to) result.push_back(extent_of_group(group, permutation));
  if (saturating_product(result) > 200'000 || permutation.shape.back() % held != 0 ||
      result.back() % held != 0)
    return std::nullopt;
  permutation.shape.back() /= held;
  result.back() /= held;
  const Int gap = is_regular ? 16 : 1;
  permutation.source_strides = random_row_strides(random, permutation.shape, gap);
  permutation.destination_strides = random_row_strides(random, result, gap);
  return permutation;
}

std::optional<PlannedCase> with_plan_of(Random& random, const Permutation& permutation,
                                        const Architecture& architecture, std::string_view name) {
  ProblemClass problem_class = classify(canonicalize(lower(permutation)), SizeClass::kLarge);
  if (random.one_in(6)) problem_class.index_bytes = 8;
  const std::vector<Plan> plans = best_plans(problem_class, architecture, *find_strategy(name), 10);
  if (plans.empty()) return std::nullopt;
  const Order order = random.pick({Order::kByDestination, Order::kBySource, Order::kBalanced});
  const Plan& plan = plans[random.between(0, std::ssize(plans) - 1)];
  const Int group = plan.choice.source.window.exists() && random.one_in(4) ? 4 : 1;
  PlannedCase each{permutation, reordered(plan, order, group)};
  if (random.one_in(3)) make_exact(each);
  return each;
}

// Where the value with these indices lies, in nibbles from the pointer.
Int nibble_offset(const Groups& groups, const std::vector<Int>& strides,
                  const Permutation& permutation, const std::vector<Int>& index) {
  const Int element = 2 * parse_dtype(permutation.dtype).bytes;
  Int offset = 0;
  for (std::size_t axis = 0; axis < groups.size(); ++axis) {
    Int position = 0;
    for (const char letter : groups[axis])
      position = position * permutation.sizes.at({letter}) + index[letter - 'a'];
    const bool counts_nibbles = permutation.bits == 4 && axis + 1 == groups.size();
    offset += position * (counts_nibbles ? 1 : strides[axis] * element);
  }
  return offset;
}

}  // namespace

Permutation random_nibble_permutation(Random& random, bool is_regular) {
  while (true) {
    Permutation permutation{.dtype = random.pick({"uint8", "uint8", "int16", "int32"}), .bits = 4};
    const Int bytes = parse_dtype(permutation.dtype).bytes;
    permutation.source_alignment = is_regular ? 16 : bytes;
    permutation.destination_alignment = is_regular ? 16 : bytes;
    if (const auto drawn = draw_parts(random, permutation, 2 * bytes, is_regular)) return *drawn;
  }
}

PlannedCase random_nibble_case(Random& random, const Architecture& architecture) {
  const bool turns = !random.one_in(4);
  while (true) {
    const Permutation permutation = random_nibble_permutation(random, turns);
    if (auto each = with_plan_of(random, permutation, architecture, turns ? "turn" : "generic"))
      return *each;
  }
}

PlannedCase random_unaligned_nibble_case(Random& random, const Architecture& architecture) {
  while (true) {
    Permutation permutation = random_nibble_permutation(random, false);
    if (permutation.shape.size() > 1 && random.one_in(8)) permutation.source_strides[0] = 0;
    if (random.one_in(4)) permutation.max_blocks = random.between(1, 3);
    // Smaller ones would fill no tile.
    if (lower(permutation).bytes() < kKiB && !random.one_in(10)) continue;
    if (auto each = with_plan_of(random, permutation, architecture, "nibbles")) return *each;
  }
}

PlannedCase random_turn_case(Random& random, const Architecture& architecture) {
  while (true) {
    const auto drawn =
        draw_parts(random, {.dtype = random.pick({"uint8", "int16", "int32"})}, 1, true);
    if (!drawn) continue;
    if (auto each = with_plan_of(random, *drawn, architecture, "turn")) return *each;
  }
}

NibbleArena::NibbleArena(const Permutation& permutation) {
  const Problem problem = lower(permutation);
  Int end = 0;
  for (const auto& [side, view] :
       {std::pair{&source_, problem.source()}, {&destination_, problem.destination()}}) {
    *side = {round_up(end + 64 - view.span.begin, kFullAlignment) + view.alignment % kFullAlignment,
             view.span};
    end = side->origin + view.span.end;
  }
  expected_.resize(end + 64);
  storage_.resize(expected_.size() + kFullAlignment);
  skip_ = (0 - reinterpret_cast<std::uintptr_t>(storage_.data())) % kFullAlignment;
  Random(1).fill(memory());
  std::ranges::copy(memory(), expected_.begin());

  const std::size_t arrow = permutation.pattern.find("->");
  const Groups from = groups_in(permutation.pattern.substr(0, arrow));
  const Groups to = groups_in(permutation.pattern.substr(arrow));
  const Int nibbles = permutation.bits == 4 ? 1 : 2 * parse_dtype(permutation.dtype).bytes;
  std::vector<Int> index(permutation.sizes.size());
  for (std::size_t carry = 0; carry < index.size();) {
    const Int source =
        2 * source_.origin + nibble_offset(from, permutation.source_strides, permutation, index);
    const Int target = 2 * destination_.origin +
                       nibble_offset(to, permutation.destination_strides, permutation, index);
    for (Int i = 0; i < nibbles; ++i) {
      const std::byte value = memory()[(source + i) / 2] >> (source + i) % 2 * 4 & std::byte{0xF};
      std::byte& byte = expected_.at((target + i) / 2);
      byte = (target + i) % 2 == 0 ? (byte & std::byte{0xF0}) | value
                                   : (byte & std::byte{0xF}) | value << 4;
    }
    carry = 0;
    for (const auto& [letter, extent] : permutation.sizes) {
      if (++index[carry] < extent) break;
      index[carry++] = 0;
    }
  }
}

Pointers NibbleArena::pointers(void* base) const {
  return {static_cast<std::byte*>(base) + destination_.origin,
          static_cast<std::byte*>(base) + source_.origin};
}

std::string NibbleArena::mismatch() {
  const auto wrong = std::ranges::mismatch(memory(), expected_).in1;
  if (wrong == memory().end()) return "";
  return fmt::format("wrong byte {} from the destination pointer",
                     wrong - memory().begin() - destination_.origin);
}

}  // namespace permuted::test
