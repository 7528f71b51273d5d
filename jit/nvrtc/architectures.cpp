#include "jit/nvrtc/architectures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "jit/nvrtc/search.hpp"

namespace permuted {
namespace {

// The latest that NVRTC has, of those whose cubins run on this one. Zero if there is none.
int nearest_number(int number, const internal::CompilerLibrary& nvrtc) {
  if (nvrtc.architectures().empty()) return number;
  for (int each = number; each / 10 == number / 10; --each) {
    if (std::ranges::count(nvrtc.architectures(), each) > 0 && runs_on(each, number)) return each;
  }
  return 0;
}

}  // namespace

const internal::CompilerLibrary& compiler_for(std::string_view arch, Compilers compilers) {
  const std::optional<Architecture> architecture = find_architecture(arch);
  if (!architecture) return compilers.front();
  return *std::ranges::max_element(compilers, {}, [&](const internal::CompilerLibrary& nvrtc) {
    return nearest_number(architecture->number, nvrtc);
  });
}

std::string name_to_compile_for(const Architecture& architecture,
                                const internal::CompilerLibrary& nvrtc, bool is_real_gpu) {
  const int nearest = nearest_number(architecture.number, nvrtc);
  if (nearest == architecture.number) return architecture.name;
  if (nearest != 0 && is_real_gpu)
    return fmt::format("{}_{}", architecture.is_virtual() ? "compute" : "sm", nearest);
  const bool is_a_slip = !is_real_gpu && !architecture.is_known;
  fail(is_a_slip ? Code::kInvalidArgument : Code::kFailedPrecondition,
       "arch: '{}': NVRTC {} cannot compile for it, only for sm_{}. {}", architecture.name,
       nvrtc.description(), fmt::join(nvrtc.architectures(), ", sm_"),
       how_to_get_nvrtc(architecture.number < nvrtc.architectures(0) ? 12 : 13));
}

bool can_compile_for_gpu(std::string_view arch, const internal::CompilerLibrary& nvrtc) {
  const std::optional<Architecture> architecture = find_architecture(arch);
  return architecture && nearest_number(architecture->number, nvrtc) != 0;
}

}  // namespace permuted
