// The kernels' division by constants, beside the compiler's own.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "core/launch/fast_divisor.hpp"
#include "tests/emulator/host_build.hpp"

namespace permuted::emulator {
namespace {

// `body` adds one to *wrong for each wrong result.
Int wrong_results_of(const std::string& body) {
  const KernelEntry entry =
      build({KernelSource{"#include \"common/division.cuh\"\nusing namespace permuted::device;\n"
                          "void check(long long* wrong) {" +
                              body + "}",
                          "check"}})[0];
  Int wrong = 0;
  Int* pointer = &wrong;
  EXPECT_EQ(run({.entry = entry, .arguments = {&pointer}, .block = {1, 1, 1}}).fault, std::nullopt);
  return wrong;
}

TEST(EmulatedDivision, IsExactForEveryIndexInATile) {
  std::string body;
  for (const Int divisor : {1, 3, 7, 17, 96, 641, 4099, 8191, 8193, 65'535, 262'143}) {
    body += fmt::format(R"(
      for (U32 i = 0; i < kTileIndexLimit; ++i) {{
        const Division parts = divide_in_tile<{0}>(i);
        *wrong += parts.quotient != i / {0} || parts.remainder != i % {0};
      }})",
                        divisor);
  }
  EXPECT_EQ(wrong_results_of(body), 0);
}

// An error of the reciprocal shows first beside the largest multiples.
TEST(EmulatedDivision, IsExactUpToTheTopBit) {
  std::string body;
  for (const Int divisor :
       {1, 2, 3, 7, 641, 65'535, 65'537, 1 << 30, (1 << 30) + 1, 1'431'655'765, 0x7FFF'FFFF}) {
    body += fmt::format(R"(
      for (U32 step = 0; step < 3; ++step) {{
        const U32 whole = step == 2 ? 0x7FFFFFFFU : 0x7FFFFFFFU / {0} * {0} - step;
        U32 index = whole;
        *wrong += take_digit_of_constant(index, {0}U, {1}U) != whole % {0} || index != whole / {0};
      }})",
                        divisor, FastDivisor<std::uint32_t, std::uint64_t>(divisor).shift);
  }
  EXPECT_EQ(wrong_results_of(body), 0);
}

}  // namespace
}  // namespace permuted::emulator
