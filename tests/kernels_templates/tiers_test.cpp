// The built-in, class and exact kernels in the emulator.
#include <gtest/gtest.h>

#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "core/launch/built_in.hpp"
#include "jit/codegen/render.hpp"
#include "tests/emulator/planned.hpp"

namespace permuted::emulator {
namespace {

std::vector<KernelEntry> build_built_in(const std::optional<Mutation>& mutation = std::nullopt) {
  std::vector<KernelSource> sources;
  sources.reserve(kBuiltInKinds.size());
  for (const BuiltInKind& kind : kBuiltInKinds)
    sources.push_back({render_built_in_source(), kind.entry});
  return build(sources, mutation);
}

// With three blocks, so that each takes several boxes.
std::string fault_in_built_in(const std::vector<KernelEntry>& entries,
                              const Permutation& permutation) {
  permuted::Launch launch = bind_built_in(canonicalize(lower(permutation))).value();
  launch.blocks = std::min(launch.blocks, 3U);
  test::Buffers buffers(permutation);
  const Outcome outcome = emulate(entries.at(launch.entry), launch,
                                  {{buffers.destination(), buffers.source()},
                                   buffers.source_view(),
                                   buffers.destination_view()});
  if (outcome.fault) return *outcome.fault;
  return static_cast<Int>(outcome.bytes_written) == lower(permutation).bytes()
             ? buffers.mismatch()
             : "a byte was written twice, or never";
}

TEST(BuiltIn, MovesAnyView) {
  const std::vector<KernelEntry> entries = build_built_in();
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 150; ++i) {
    const Permutation permutation =
        test::random_permutation(random, i % 30 == 0 ? kMiB : 16 * kKiB);
    if (lower(permutation).elements() == 0) continue;
    EXPECT_EQ(fault_in_built_in(entries, permutation), "") << test::describe(permutation);
  }
  EXPECT_EQ(fault_in_built_in(entries, {.dtype = "uint8", .shape = {1030, 1031}, .axes = {1, 0}}),
            "");
}

TEST(BuiltIn, NeedsItsBarrierBetweenBoxes) {
  const std::vector<KernelEntry> mutants =
      build_built_in(Mutation{"built_in/kernel.cuh", "return;\n      barrier();", "return;"});
  const Permutation matrix{.dtype = "int32", .shape = {100, 101}, .axes = {1, 0}};
  EXPECT_EQ(fault_in_built_in(build_built_in(), matrix), "");
  EXPECT_NE(fault_in_built_in(mutants, matrix), "");
}

TEST(BuiltIn, ServesNoLayoutAndNoOtherStage) {
  const auto is_served = [](const Permutation& permutation) {
    return bind_built_in(canonicalize(lower(permutation))).has_value();
  };
  EXPECT_TRUE(
      is_served({.dtype = "bf16", .shape = {1 << 20, 1 << 20}, .destination_dtype = "f16"}));
  EXPECT_FALSE(is_served({.dtype = "f32", .shape = {4, 4}, .destination_dtype = "f64"}));
  EXPECT_FALSE(
      is_served({.dtype = "f32", .shape = {4, 4}, .destination_dtype = "f16", .scale = {2.0}}));
  EXPECT_FALSE(is_served({.dtype = "f32", .shape = {4, 4}, .padded_shape = {4, 5}}));
  EXPECT_FALSE(is_served({.dtype = "f32", .destination_layout = "SW_3_3_3 o 0 o (8,64):(64,1)"}));
}

TEST(ClassTier, MovesAnyView) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedCase> cases;
  while (cases.size() < 10) {
    const Permutation permutation = test::random_permutation(random, 3 * kMiB);
    if (lower(permutation).bytes() <= kMiB) continue;
    const Canonical problem = canonicalize(lower(permutation));
    cases.push_back(
        {permutation, choose_plan(coarse_class(problem, classify(problem)), hopper(), nullptr)});
  }
  expect_exact(cases);
}

TEST(ExactTier, MovesItsOwnProblemAndRefusesAnother) {
  test::Random random(1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::PlannedCase> cases;
  for (int i = 0; i < 24; ++i) {
    cases.push_back((i % 4 == 0   ? test::random_layout_case
                     : i % 4 == 1 ? test::random_tma_case
                                  : test::random_planned_case)(random, hopper()));
    test::make_exact(cases.back());
  }
  expect_exact(cases);

  test::PlannedCase square = planned({.dtype = "int32", .shape = {2000, 2000}});
  test::make_exact(square);
  EXPECT_THROW(bind_launch(square.plan.config,
                           canonicalize(lower({.dtype = "int32", .shape = {2000, 2032}}))),
               Error);
}

}  // namespace
}  // namespace permuted::emulator
