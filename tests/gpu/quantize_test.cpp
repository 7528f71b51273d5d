#include "core/base/parallel.hpp"
#include "tests/gpu/fixture.hpp"
#include "tests/support/cases/nibbles.hpp"
#include "tests/support/cases/quantized.hpp"

namespace permuted {
namespace {

// Runs on a copy of the arena's memory, guards and all.
template <class Arena, class Launch>
std::string fault_in_copy(Arena& arena, const Launch& launch) {
  const DeviceBuffer memory(arena.memory().size());
  memory.upload(0, arena.memory());
  launch(arena.pointers(as_pointer(memory.address())));
  memory.download(0, arena.memory());
  return arena.mismatch();
}

std::string fault_of_quantizing(const Client& client, const test::QuantizeCase& each) {
  use_device(0);
  test::QuantizeArena arena(each);
  return fault_in_copy(arena, [&](const Addresses& at) {
    using enum PartId;
    const QuantizedPointers parts{at[kData],        at[kScales],  at[kDataT], at[kScalesT],
                                  at[kTensorScale], at[kMaximum], at[kGiven]};
    each.direction == Direction::kQuantize
        ? client.quantize(each.quantization, parts, at[PartId::kValues])
        : client.dequantize(each.quantization, at[PartId::kValues], parts);
  });
}

TEST_F(Gpu, RandomQuantizationsMatchTheCpuPath) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::QuantizeCase> cases(200);
  std::ranges::generate(cases, [&] { return test::random_quantize_case(random); });
  parallel_for(std::ssize(cases), usable_cores(), [&](Int i) {
    EXPECT_EQ(fault_of_quantizing(*client_, cases[i]), "") << cases[i].text();
  });
}

TEST_F(Gpu, LargeQuantizationsByStandInsMatchTheCpuPath) {
  for (const Pass pass : {Pass::kTall, Pass::kDense}) {
    const std::vector<test::QuantizeCase> cases =
        test::cases_for(pass, {3971, pass == Pass::kTall ? 2568 : 384});
    parallel_for(std::ssize(cases), usable_cores(), [&](Int i) {
      const QuantizeForm form(cases[i].problem());
      EXPECT_EQ(fastest_of(able_passes(form), form), pass) << cases[i].text();
      EXPECT_EQ(fault_of_quantizing(*client_, cases[i]), "") << cases[i].text();
    });
  }
}

TEST_F(Gpu, RandomTurnsMatchThePlainLoop) {
  const Architecture architecture = parse_architecture(architecture_of(0));
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedCase> cases(90);
  std::ranges::generate(cases, [&] {
    return random.pick({test::random_turn_case, test::random_nibble_case,
                        test::random_unaligned_nibble_case})(random, architecture);
  });
  expect_plans_exact(cases, [](const Permutation& permutation, const Launcher& launch) {
    test::NibbleArena arena(permutation);
    return fault_in_copy(arena, [&](const Pointers& pointers) { launch(pointers, nullptr); });
  });
}

}  // namespace
}  // namespace permuted
