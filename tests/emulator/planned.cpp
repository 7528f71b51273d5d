#include "tests/emulator/planned.hpp"

#include <gtest/gtest.h>

#include "core/bind/arguments.hpp"
#include "jit/codegen/render.hpp"
#include "tests/emulator/tma.hpp"

namespace permuted::emulator {

using test::PlannedCase;

const Architecture& hopper() {
  static const Architecture kHopper = parse_architecture("sm_90");
  return kHopper;
}

PlannedCase planned(const Permutation& permutation, const Strategy* strategy) {
  const ProblemClass problem_class = classify(canonicalize(lower(permutation)), SizeClass::kLarge);
  return {permutation, choose_plan(problem_class, hopper(), strategy)};
}

std::vector<KernelEntry> build(const std::vector<PlannedCase>& cases,
                               const std::optional<Mutation>& mutation) {
  std::vector<KernelSource> sources;
  sources.reserve(cases.size());
  for (const PlannedCase& each : cases)
    sources.push_back({render_source(each.plan), each.plan.recipe.entry});
  return build(sources, mutation);
}

Outcome emulate(KernelEntry entry, const PlannedCase& each, const Memory& memory, Int last_blocks) {
  const Recipe& recipe = each.plan.recipe;
  Binding binding = bind_problem(recipe, canonicalize(lower(each.permutation)));
  Arguments all(binding, memory.pointers);
  std::array<TensorMap, 2> maps{};
  for (std::size_t i = 0; i < binding.maps.size(); ++i) {
    auto& [arguments, offset] = binding.maps[i];
    arguments.address = static_cast<const std::byte*>(i == 0 ? memory.pointers.source
                                                             : memory.pointers.destination) +
                        offset;
    all.add(&(maps.at(i) = encode(arguments)));
  }
  std::vector<unsigned> sample;
  for (Int i = last_blocks; i > 0; --i) sample.push_back(binding.blocks - i);
  return run({.entry = entry,
              .arguments = {all.list().begin(), all.list().end()},
              .grid = {binding.blocks, 1, 1},
              .block = {static_cast<unsigned>(recipe.threads), 1, 1},
              .sample = sample,
              .shared_bytes = static_cast<std::size_t>(recipe.shared_bytes),
              .readable = memory.readable,
              .writable = memory.writable,
              .seed = binding.blocks});
}

std::string fault_in(KernelEntry entry, const PlannedCase& each) {
  test::Buffers buffers(each.permutation);
  const Outcome outcome = emulate(entry, each,
                                  {{buffers.destination(), buffers.source()},
                                   buffers.source_view(),
                                   buffers.destination_view()});
  if (outcome.fault) return *outcome.fault;
  if (std::string mismatch = buffers.mismatch(); !mismatch.empty()) return mismatch;
  return static_cast<Int>(outcome.bytes_written) == lower(each.permutation).bytes()
             ? ""
             : "a byte was written twice";
}

void expect_exact(const std::vector<PlannedCase>& cases) {
  const std::vector<KernelEntry> entries = build(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(fault_in(entries[i], cases[i]), "") << test::describe(cases[i].permutation) << "\n"
                                                  << to_string(cases[i].plan.choice);
  }
}

void expect_caught(const Mutation& mutation, const PlannedCase& each) {
  const KernelEntry mutant = build({each}, mutation)[0];
  // A sanitizer may catch it first, and that ends the process.
  const auto abort_on_fault = [&] {
    if (!fault_in(mutant, each).empty()) std::abort();
  };
  EXPECT_DEATH(abort_on_fault(), "");
}

}  // namespace permuted::emulator
