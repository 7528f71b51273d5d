#include "client/sources/packed_kernels.hpp"

#include <fmt/format.h>

#include <set>

#include "client/cuda/driver.hpp"
#include "core/base/architecture.hpp"
#include "core/base/error.hpp"
#include "jit/cache/pack.hpp"
#include "proto/wire/recipe.hpp"

namespace permuted {

PackedKernels::PackedKernels(std::string path)
    : path_(std::move(path)), pack_(std::make_unique<const internal::Pack>(read_pack(path_))) {
  try {
    for (const internal::Pack::Entry& stored : pack_->entries()) {
      Recipe recipe = stored.first_pass().empty() ? from_wire(stored.kernel().recipe()) : Recipe();
      std::string exact_geometries = std::exchange(recipe.exact_geometries, "");
      entries_.push_back({parse_architecture(stored.kernel().arch()).number, std::move(recipe),
                          std::move(exact_geometries), &stored.kernel(), stored.first_pass()});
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

const v1::Kernel* PackedKernels::find(const std::string& arch, const Variant& variant) const {
  const int number = parse_architecture(arch).number;
  const std::string first_pass = variant.entry_of(variant.passes().front());
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.architecture == number && entry.first_pass == first_pass;
  });
  return found == entries_.end() ? nullptr : found->kernel;
}

const v1::Kernel* PackedKernels::find_exact(const std::string& arch,
                                            const Canonical& problem) const {
  const int number = parse_architecture(arch).number;
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.architecture == number && !entry.exact_geometries.empty() &&
           contains(entry.recipe.problem_class, problem) &&
           geometries_of(bind_problem(entry.recipe, problem)) == entry.exact_geometries;
  });
  return found == entries_.end() ? nullptr : found->kernel;
}

const v1::Kernel* PackedKernels::find_class(const std::string& arch,
                                            const ProblemClass& problem_class) const {
  const int number = parse_architecture(arch).number;
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.architecture == number && entry.exact_geometries.empty() &&
           entry.recipe.problem_class == problem_class;
  });
  return found == entries_.end() ? nullptr : found->kernel;
}

}  // namespace permuted
