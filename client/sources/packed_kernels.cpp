#include "client/sources/packed_kernels.hpp"

#include <fmt/format.h>

#include <set>

#include "client/sources/pack_format_1.hpp"
#include "core/base/architecture.hpp"
#include "core/base/error.hpp"
#include "core/classify/coarse_class.hpp"
#include "jit/cache/pack.hpp"
#include "proto/wire/kernel_config.hpp"

namespace permuted {
namespace {

bool is_for(const KernelConfig& config, const Form& form) {
  const auto* problem = std::get_if<Canonical>(&form);
  if (problem == nullptr) return config.variant == to_string(std::get<QuantizeForm>(form).variant);
  return serves(config, *problem) &&
         (config.is_exact() || config.problem_class == coarse_class(*problem, classify(*problem)));
}

}  // namespace

std::pair<KernelConfig, LoadedKernel::Binder> PackedKernels::Entry::binding_for(
    const Form& form) const {
  if (!format_1::holds(*stored)) return {config, bind};
  return {format_1::with_all_passes(config, form), format_1::bind};
}

PackedKernels::PackedKernels(std::string path)
    : path_(std::move(path)), pack_(std::make_unique<const internal::Pack>(read_pack(path_))) {
  try {
    for (const internal::Pack::Entry& stored : pack_->entries()) {
      entries_.push_back({&stored, parse_architecture(stored.kernel().arch()).number,
                          format_1::holds(stored) ? format_1::config_of(stored)
                                                  : from_wire(stored.kernel().recipe())});
    }
  } catch (const Error& error) {
    fail(Code::kFailedPrecondition, "the pack {} cannot be used: permuted {} wrote it, and {}",
         in_quotes(path_), in_quotes(pack_->written_by()), error.what());
  }
}

std::string PackedKernels::misfit(const std::string& arch, int driver_version) const {
  std::set<int> numbers;
  for (const Entry& entry : entries_) numbers.insert(entry.architecture);
  if (numbers.empty()) return "";
  if (!numbers.contains(parse_architecture(arch).number)) {
    return fmt::format("the pack {} is for sm_{}, but the GPU is {}. Write it again with --arch {}",
                       in_quotes(path_), fmt::join(numbers, ", sm_"), arch, arch);
  }
  if (std::strtol(pack_->nvrtc_version().c_str(), nullptr, 10) > driver_version / 1000) {
    return fmt::format(
        "the pack {} was compiled by NVRTC {}, but the driver supports only CUDA {}. Write it "
        "again with an older NVRTC in PERMUTED_NVRTC",
        in_quotes(path_), in_quotes(pack_->nvrtc_version()), cuda_version_text(driver_version));
  }
  return "";
}

const PackedKernels::Entry* PackedKernels::find(const std::string& arch, const Form& form,
                                                Tier tier) const {
  const int number = parse_architecture(arch).number;
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.architecture == number && entry.tier() == tier &&
           (format_1::holds(*entry.stored) ? format_1::is_for : is_for)(entry.config, form);
  });
  return found == entries_.end() ? nullptr : &*found;
}

}  // namespace permuted
