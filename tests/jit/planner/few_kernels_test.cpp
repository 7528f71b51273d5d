#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <set>

#include "core/classify/coarse_class.hpp"
#include "jit/codegen/render.hpp"
#include "jit/planner/planner.hpp"

namespace permuted {
namespace {

using Draw = std::function<Int(Int, Int)>;
using Workload = std::function<Permutation(const Draw&)>;

std::size_t count_class_kernels(const Workload& workload, const Draw& draw) {
  std::set<std::string> classes;
  std::set<std::string> sources;
  for (int call = 0; call < 500; ++call) {
    const Canonical problem = canonicalize(lower(workload(draw)));
    const ProblemClass coarse = coarse_class(problem, classify(problem));
    EXPECT_TRUE(contains(coarse, problem));
    if (classes.insert(to_string(coarse)).second)
      sources.insert(render_source(choose_plan(coarse, parse_architecture("sm_90"), nullptr)));
  }
  return sources.size();
}

TEST(ClassTier, NeedsFewKernelsForChangingExtents) {
  const std::map<std::string, Workload> workloads{
      {"attention scores",
       [](const Draw& n) {
         return Permutation{"bf16", {8, 12, n(40, 500), n(40, 500)}, {0, 3, 1, 2}};
       }},
      {"pixel shuffle",
       [](const Draw& n) {
         return Permutation{
             "f16", {n(1, 16), 64, 2, 2, n(16, 512), n(16, 512)}, {0, 1, 4, 2, 5, 3}};
       }},
      {"images",
       [](const Draw& n) {
         return Permutation{"u8", {n(1, 64), n(32, 1080), n(32, 1920), 3}, {0, 3, 1, 2}};
       }},
      {"channels last",
       [](const Draw& n) {
         return Permutation{"f16", {8, n(1, 512), n(7, 224), n(7, 224)}, {0, 2, 3, 1}};
       }},
      {"windows",
       [](const Draw& n) {
         return Permutation{"f16", {n(1, 64), n(1, 32), 7, n(1, 32), 7, 96}, {0, 1, 3, 2, 4, 5}};
       }},
      {"tokens",
       [](const Draw& n) {
         return Permutation{"bf16", {n(1, 16), n(1, 4096), n(1, 32), 128}, {0, 2, 1, 3}};
       }},
      {"matrices",
       [](const Draw& n) {
         return Permutation{"f32", {n(1, 64), n(1, 4096), n(1, 4096)}, {0, 2, 1}};
       }},
  };
  std::mt19937 random(1);
  const Draw evenly = [&](Int least, Int most) {
    return std::uniform_int_distribution<Int>(least, most)(random);
  };
  const Draw mostly_small = [&](Int least, Int most) {
    return std::llround(
        std::exp(std::uniform_real_distribution<>(std::log(least), std::log(most))(random)));
  };
  for (const auto& [name, workload] : workloads) {
    for (const Draw& draw : {evenly, mostly_small})
      EXPECT_LE(count_class_kernels(workload, draw), 24) << name;
  }
}

}  // namespace
}  // namespace permuted
