#pragma once

#include <span>
#include <string_view>

namespace permuted {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

// The files of kernels_templates/, embedded at build time, by their paths within it.
// Each name and text ends in a NUL.
std::span<const SourceFile> kernel_templates();

}  // namespace permuted
