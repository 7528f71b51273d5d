// Our own parsers, each with what follows from its result. libFuzzer and a seeded test both run
// them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace permuted::test {

struct FuzzTarget {
  std::string name;
  void (*run)(std::string_view input);
  std::vector<std::string> seeds;  // Each is accepted.
};

// Not for use before main().
std::vector<FuzzTarget> fuzz_targets();

// False if the input is refused, as bad input should be. Anything else that goes wrong is a fault:
// an exception, or a sanitizer's report.
bool is_accepted(const FuzzTarget& target, std::string_view input);

}  // namespace permuted::test
