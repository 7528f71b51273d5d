// The entry for libFuzzer. $PERMUTED_FUZZ names the target. The last argument is the corpus, which
// gets the target's seeds.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <fstream>

#include "tests/fuzz/targets.hpp"

namespace {

permuted::test::FuzzTarget target;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::vector<permuted::test::FuzzTarget> all = permuted::test::fuzz_targets();
  const char* name = std::getenv("PERMUTED_FUZZ");
  if (name == nullptr) {
    for (const auto& each : all) std::puts(each.name.c_str());
    std::exit(EXIT_SUCCESS);
  }
  const auto found = std::ranges::find(all, name, &permuted::test::FuzzTarget::name);
  if (found == all.end()) {
    std::fprintf(stderr, "there is no target %s\n", name);
    std::exit(EXIT_FAILURE);
  }
  target = *found;
  for (std::size_t i = 0; i < target.seeds.size(); ++i)
    std::ofstream((*argv)[*argc - 1] + ("/seed" + std::to_string(i))) << target.seeds[i];
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) {
  is_accepted(target, {reinterpret_cast<const char*>(bytes), count});
  return 0;
}
