#pragma once

#include <span>
#include <string_view>

namespace permuted {

// All built-in kernels for one kind of GPU, as jit/built_in/embed.cpp compiled them.
struct BuiltInImage {
  int architecture;   // Such as 90.
  int major_version;  // Of CUDA. An older driver cannot load it.
  std::string_view bytes;
};

// Cubins, and last of all PTX, which every driver can compile for every GPU.
std::span<const BuiltInImage> built_in_images();

}  // namespace permuted
