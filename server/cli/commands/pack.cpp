// cache list and verify, for a pack.
#include "jit/cache/pack.hpp"

#include <fmt/format.h>

#include "client/sources/packed_kernels.hpp"
#include "core/base/error.hpp"
#include "core/classify/tier.hpp"
#include "server/cli/commands/commands.hpp"
#include "server/cli/formats/output.hpp"
#include "server/cli/formats/text.hpp"

namespace permuted {

void list_pack(const CommonOptions& common, const std::string& path) {
  const internal::Pack pack = read_pack(path);
  for (const internal::Pack::Entry& entry : pack.entries()) {
    const v1::Kernel& kernel = entry.kernel();
    const bool is_exact = !kernel.recipe().exact_geometries().empty();
    const std::string_view tier = name_of(is_exact ? Tier::kExact : Tier::kClass);
    const std::string description = fmt::format("{} kernel for {}", tier, in_quotes(entry.label()));
    fmt::print("{}\n", common.json ? to_line({{"key", kernel.key()},
                                              {"kind", "kernel"},
                                              {"tier", tier},
                                              {"bytes", kernel.cubin().size()},
                                              {"target", kernel.arch()},
                                              {"description", description}})
                                   : fmt::format("{} kernel {:>9}  {}: {}", kernel.key(),
                                                 format_bytes(std::ssize(kernel.cubin())),
                                                 kernel.arch(), description));
  }
  if (common.json) return;
  fmt::print("{} was written by permuted {} with NVRTC {}. Kernels: {}.\n", path, pack.written_by(),
             pack.nvrtc_version(), pack.entries_size());
}

// One checksum covers a whole pack, so it is sound or it is refused.
void verify_pack(const CommonOptions& common, const std::string& path) {
  const std::size_t sound = PackedKernels(path).size();
  fmt::print("{}\n", common.json
                         ? to_line({{"sound", sound}, {"bad", Json::array()}, {"removed", 0}})
                         : fmt::format("Sound entries in {}: {}. Bad: 0.", path, sound));
}

}  // namespace permuted
