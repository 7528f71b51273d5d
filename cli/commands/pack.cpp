// cache list and verify, for a pack.
#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/text.hpp"
#include "client/sources/packed_kernels.hpp"
#include "core/base/error.hpp"
#include "core/classify/tier.hpp"

namespace permuted {

void list_pack(const CommonOptions& common, const std::string& path) {
  const PackedKernels kernels(path);
  const internal::Pack& pack = kernels.pack();
  for (const PackedKernels::Entry& entry : kernels.entries()) {
    const v1::Kernel& kernel = entry.stored->kernel();
    const std::string_view tier = name_of(entry.tier());
    const std::string description =
        fmt::format("{} kernel for {}", tier, in_quotes(entry.stored->label()));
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
  const std::size_t sound = PackedKernels(path).entries().size();
  fmt::print("{}\n", common.json
                         ? to_line({{"sound", sound}, {"bad", Json::array()}, {"removed", 0}})
                         : fmt::format("Sound entries in {}: {}. Bad: 0.", path, sound));
}

}  // namespace permuted
