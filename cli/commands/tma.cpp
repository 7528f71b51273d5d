#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/outputs.hpp"
#include "core/base/error.hpp"
#include "core/tma/descriptor.hpp"
#include "core/tma/findings.hpp"
#include "core/tma/limits.hpp"

namespace permuted {
namespace {

constexpr std::array<std::string_view, 10> kTypeNames{"UINT8",   "UINT16",  "UINT32",  "INT32",
                                                      "UINT64",  "INT64",   "FLOAT16", "FLOAT32",
                                                      "FLOAT64", "BFLOAT16"};
constexpr std::array<std::string_view, 4> kSwizzleNames{"NONE", "32B", "64B", "128B"};

Json to_json(const TensorMapPlan& plan) {
  const TensorMapArguments& map = plan.arguments;
  return {{"arguments",
           {{"data_type", map.data_type},
            {"address", reinterpret_cast<std::uintptr_t>(map.address)},
            {"dims", map.dims},
            {"strides", map.strides},
            {"box", map.box},
            {"element_strides", map.element_strides},
            {"interleave", map.interleave},
            {"swizzle", map.swizzle},
            {"l2_promotion", map.l2_promotion},
            {"oob_fill", map.oob_fill}}},
          {"swizzle_bytes", plan.swizzle_bytes},
          {"boxes", plan.boxes},
          {"shared_layout", to_string(plan.shared_layout.value())},
          {"shared_bytes", plan.shared_bytes},
          {"shared_alignment", plan.shared_alignment},
          {"source", plan.source},
          {"warnings", plan.warnings},
          {"broken_rules", Json::array()}};
}

void print_plan(const TensorMapPlan& plan) {
  const TensorMapArguments& map = plan.arguments;
  const auto argument = [](std::string_view name, const std::string& value) {
    fmt::print("  {:<16}{}\n", name, value);
  };
  const auto list = [](const std::vector<Int>& items) {
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  };
  fmt::print("cuTensorMapEncodeTiled, with axes innermost first and strides in bytes:\n");
  argument("tensorDataType",
           fmt::format("CU_TENSOR_MAP_DATA_TYPE_{}", kTypeNames.at(map.data_type)));
  argument("tensorRank", std::to_string(map.dims.size()));
  argument("globalAddress", fmt::format("{}", map.address));
  argument("globalDim", list(map.dims));
  argument("globalStrides", list(map.strides));
  argument("boxDim", list(map.box));
  argument("elementStrides", list(map.element_strides));
  argument("interleave", "CU_TENSOR_MAP_INTERLEAVE_NONE");
  argument("swizzle", fmt::format("CU_TENSOR_MAP_SWIZZLE_{}", kSwizzleNames.at(map.swizzle)));
  argument("l2Promotion", "CU_TENSOR_MAP_L2_PROMOTION_L2_128B");
  argument("oobFill", fmt::format("CU_TENSOR_MAP_FLOAT_OOB_FILL_{}",
                                  map.oob_fill == tma::kFillNan ? "NAN_REQUEST_ZERO_FMA" : "NONE"));
  fmt::print("\n");
  print_field("boxes", fmt::to_string(fmt::join(plan.boxes, " x ")));
  print_field("shared", fmt::format("{}, in elements", to_string(plan.shared_layout.value())));
  print_field("", fmt::format("{} bytes, aligned to {}", plan.shared_bytes, plan.shared_alignment));
  for (const std::string& warning : plan.warnings) print_field("warning", warning);
  fmt::print("\n{}", plan.source);
}

template <class Form>
void answer(const CommonOptions& common, const TmaOptions& options, const Form& form) {
  const std::vector<BrokenRule> broken = check_tensor_map(form, options.arch);
  if (common.json && !broken.empty()) {
    Json rules = Json::array();
    for (const auto& [rule, message, fix] : broken)
      rules.push_back({{"rule", rule}, {"message", message}, {"fix", fix}});
    fmt::print("{}\n", to_line({{"broken_rules", rules}}));
  }
  const TensorMapPlan plan = plan_tensor_map(form, options.arch, options.name);
  Outputs outputs;
  outputs.add_if_named(options.source_path, FileKind::kCudaSource).write(plan.source);
  outputs.commit();
  if (outputs.use_standard_output()) return;
  common.json ? fmt::print("{}\n", to_line(to_json(plan))) : print_plan(plan);
}

// A box is not split, and need not be a power of two. So only the driver's rules judge it.
TensorMapArguments with_one_box(TensorDescriptor descriptor, const std::vector<Int>& box,
                                const std::string& arch) {
  const Int span = descriptor.swizzle_bytes.value_or(0);
  descriptor.swizzle_bytes = span;
  descriptor.block_shape.assign(descriptor.shape.size(), 1);
  if (!descriptor.shape.empty()) descriptor.block_shape.back() = tma::kAlignmentBytes;
  // These faults leave no arguments to judge. The driver's rules find the others again.
  std::vector<BrokenRule> broken = check_tensor_map(descriptor, arch);
  constexpr std::array kFatal{"data-type",   "fill",       "swizzle",     "rank",
                              "equal-ranks", "contiguous", "stride-range"};
  if (std::ranges::find_first_of(broken, kFatal, {}, &BrokenRule::rule) != broken.end())
    tma::reject_if_any(broken);
  TensorMapArguments arguments = tma::arguments_of(descriptor);
  arguments.box.assign(box.rbegin(), box.rend());
  return arguments;
}

}  // namespace

void tma_command(const CommonOptions& common, const TmaOptions& options) {
  if (options.box.empty() == options.descriptor.block_shape.empty())
    reject("--block: give either it or --box");
  if (options.box.empty()) return answer(common, options, options.descriptor);
  answer(common, options, with_one_box(options.descriptor, options.box, options.arch));
}

}  // namespace permuted
