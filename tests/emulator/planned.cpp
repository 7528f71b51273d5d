#include "tests/emulator/planned.hpp"

#include <gtest/gtest.h>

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
    sources.push_back({render_source(each.plan), each.plan.config.entry});
  return build(sources, mutation);
}

Outcome emulate(KernelEntry entry, const permuted::Launch& launch, const Memory& memory,
                Int last_blocks) {
  Arguments all(launch, memory.addresses);
  std::array<TensorMap, kSides> maps{};
  for (auto [side, offset, arguments] : launch.maps) {
    arguments.address = static_cast<const std::byte*>(memory.addresses[side]) + offset;
    all.add(&(maps.at(side) = encode(arguments)));
  }
  std::vector<unsigned> sample;
  for (Int i = last_blocks; i > 0; --i) sample.push_back(launch.blocks - i);
  return run({.entry = entry,
              .arguments = {all.list().begin(), all.list().end()},
              .grid = {launch.blocks, 1, 1},
              .block = {launch.threads, 1, 1},
              .sample = sample,
              .shared_bytes = launch.shared_bytes,
              .readable = memory.readable,
              .writable = memory.writable,
              .inputs = memory.inputs,
              .seed = launch.blocks});
}

Outcome emulate(KernelEntry entry, const PlannedCase& each, const Memory& memory, Int last_blocks) {
  return emulate(entry, bind_launch(each.plan.config, canonicalize(lower(each.permutation))),
                 memory, last_blocks);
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
