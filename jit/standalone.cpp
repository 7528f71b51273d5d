#include "jit/standalone.hpp"

#include <fmt/format.h>

#include <set>

#include "core/base/error.hpp"
#include "jit/codegen/templates.hpp"
#include "jit/includes/directives.hpp"

namespace permuted {
namespace {

constexpr std::size_t kBytesPerLine = 16;
constexpr std::size_t kPointerBytes = 8;

template <class List>
std::string in_brackets(const List& list) {
  return fmt::format("({})", fmt::join(list, ", "));
}

std::string purpose_of(const Request& request, const Work& work) {
  if (const auto* evaluation = std::get_if<Evaluation>(&request))
    return "evaluates " + in_quotes(evaluation->expression);
  if (work.problem() != nullptr)
    return work.problem()->stages.expression.empty()
               ? "copies the source to the destination"
               : "copies the source to the destination, through the arithmetic of Tape below";
  return work.quantize_problem()->parts[PartId::kValues].view.is_written ? "dequantises the values"
                                                                         : "quantises the values";
}

std::string operands_of(const Work& work) {
  std::string text;
  if (const Problem* problem = work.problem()) {
    text = fmt::format(
        "// The result has the shape {}. Strides are in elements, along the extents {}.\n",
        in_brackets(problem->result_shape), in_brackets(problem->shape));
  }
  for (const OperandId id : work.operands()) {
    const View& view = work.view(id);
    const QuantizeProblem* quantizing = work.quantize_problem();
    const std::string shape =
        quantizing == nullptr ? ""
                              : "shape " + in_brackets(quantizing->parts.items[id].shape) + ", ";
    text += fmt::format("//   {} ({}): {}, {}strides {}, aligned to {} bytes\n", view.name,
                        view.is_written ? "written" : "read", view.dtype.name, shape,
                        in_brackets(view.strides), view.alignment);
  }
  return text;
}

std::string pointer_to(const Work& work, OperandId operand, Int offset) {
  return "the pointer of " + work.view(operand).name +
         (offset == 0 ? "" : fmt::format(" plus {} bytes", offset));
}

std::string argument_of(const Work& work, const Launch& launch, const Launch::Argument& argument) {
  const auto is_within = [&](const Launch::Pointer& pointer) {
    return pointer.position - argument.position < argument.size;
  };
  if (!argument.is_value) {
    const Launch::Pointer& pointer = *std::ranges::find_if(launch.pointers, is_within);
    if (argument.size == kPointerBytes)
      return pointer_to(work, pointer.operand, pointer.offset) + "\n";
    return fmt::format(
        "an array of {} pointers, by value, which starts with the {} of the list {}\n",
        argument.size / kPointerBytes, work.problem()->tensors, work.view(pointer.operand).name);
  }
  std::string text = fmt::format("these {} bytes, by value:\n", argument.size);
  const std::span bytes(reinterpret_cast<const std::uint8_t*>(&launch.bytes[argument.position]),
                        argument.size);
  for (std::size_t at = 0; at < bytes.size(); at += kBytesPerLine) {
    const auto line = bytes.subspan(at, std::min(kBytesPerLine, bytes.size() - at));
    text += fmt::format("//      {:#04x},\n", fmt::join(line, ", "));
  }
  for (const Launch::Pointer& pointer : launch.pointers) {
    if (!is_within(pointer)) continue;
    text += fmt::format("//      with, at byte {}, {}\n", pointer.position - argument.position,
                        pointer_to(work, pointer.operand, pointer.offset));
  }
  return text;
}

std::string argument_of(const Work& work, const Launch::Map& map) {
  const TensorMapArguments& given = map.arguments;
  return fmt::format(
      "a CUtensorMap, by value, from cuTensorMapEncodeTiled with {},\n"
      "//      data type {}, dims {}, strides {}, box {}, element strides of 1,\n"
      "//      interleave {}, swizzle {}, L2 promotion {} and fill {}\n",
      pointer_to(work, map.operand, map.offset), given.data_type, in_brackets(given.dims),
      in_brackets(given.strides), in_brackets(given.box), given.interleave, given.swizzle,
      given.l2_promotion, given.oob_fill);
}

std::string steps_of(const Work& work, const KernelConfig& config, const Launch& launch) {
  std::string text = fmt::format(
      "//\n// Launch {} with {} blocks of {} threads, {} bytes of dynamic shared memory, and:\n",
      config.passes.empty() ? config.entry : config.passes.at(launch.entry), launch.blocks,
      launch.threads, launch.shared_bytes);
  int number = 0;
  for (const Launch::Argument& argument : launch.arguments)
    text += fmt::format("//   {}. {}", ++number, argument_of(work, launch, argument));
  for (const Launch::Map& map : launch.maps)
    text += fmt::format("//   {}. {}", ++number, argument_of(work, map));
  if (launch.shared_bytes > 48 * kKiB)
    text += "// First raise its CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES.\n";
  return text;
}

// Appends the text with each template in the place of its first #include. None is conditional.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the includes
void expand(std::string_view text, std::set<std::string>& seen, std::string& file) {
  constexpr std::string_view kOnce = "#pragma once\n";
  const auto append = [&](std::string_view part) {
    const std::size_t once = part.find(kOnce);
    file += part.substr(0, once);
    if (once != std::string_view::npos) file += part.substr(once + kOnce.size());
  };
  std::size_t done = 0;
  for (const HeaderName& header : includes_in(text).named) {
    const auto found = std::ranges::find(kernel_templates(), header.name, &SourceFile::name);
    const std::size_t line = text.rfind('\n', header.position) + 1;
    if (found == kernel_templates().end() || text[line] != '#') continue;
    append(text.substr(done, line - done));
    done = text.find('\n', header.position) + 1;
    if (seen.insert(header.name).second) expand(found->text, seen, file);
  }
  append(text.substr(done));
}

}  // namespace

std::string standalone_source(const Request& request, const KernelDesign& design) {
  const Work work(request);
  const std::string& arch = design.compilation.arch();
  std::string file = fmt::format(
      "{}. It {}.\n{}//\n// Compile it with: nvcc {} -arch={} kernel.cu\n"
      "// NVRTC also needs --device-int128.\n"
      "// A tensor's pointer is the address of its element at index zero. Launch in order, on one "
      "stream.\n",
      kStandaloneMark, purpose_of(request, work), operands_of(work),
      parse_architecture(arch).is_virtual() ? "-ptx" : "-cubin", arch);
  for (const Launch& launch : permuted::bind(design.config, form_of(work)))
    file += steps_of(work, design.config, launch);
  file +=
      "\n// The kernel is at the end, after the templates that it uses.\n"
      "#pragma nv_diag_suppress 177  // It does not use all that they declare.\n\n";
  std::set<std::string> seen;
  expand(design.compilation.source(), seen, file);
  return file;
}

}  // namespace permuted
