#include "cli/formats/file_kinds.hpp"

#include <elf.h>

#include <array>
#include <cstring>

#include "cli/formats/cases.hpp"
#include "cli/formats/files.hpp"
#include "cli/formats/npy.hpp"
#include "core/base/error.hpp"
#include "jit/cache/pack.hpp"

namespace permuted {
namespace {

bool is_cubin(std::string_view contents) {
  Elf64_Ehdr header{};
  std::memcpy(&header, contents.data(), std::min(sizeof header, contents.size()));
  return contents.starts_with(ELFMAG) && header.e_machine == EM_CUDA;
}

// Users have sources and pictures of their own, so these two go by how ours begin.
bool is_generated_source(std::string_view contents) {
  return contents.starts_with("#include \"strategies/") ||
         contents.starts_with("#include <permuted/intrinsics.cuh>\n\n// A (");
}

bool is_drawn_layout(std::string_view contents) {
  return contents.starts_with("<svg ") && contents.substr(0, contents.find('\n'))
                                              .ends_with(R"(font-size="11" text-anchor="middle">)");
}

}  // namespace

std::string_view name_of(FileKind kind) {
  constexpr std::array<std::string_view, 7> kNames{"a .npy file",
                                                   "a cubin",
                                                   "source that permuted generated",
                                                   "a picture that permuted drew",
                                                   "a pack",
                                                   "a case file",
                                                   "the description of a quantised array"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool holds(const std::string& path, FileKind kind) {
  try {
    const InputFile file(path);
    switch (kind) {
      case FileKind::kArray:
        return file.contents().starts_with(kNpyMagic);
      case FileKind::kCubin:
        return is_cubin(file.contents());
      case FileKind::kCudaSource:
        return is_generated_source(file.contents());
      case FileKind::kPicture:
        return is_drawn_layout(file.contents());
      case FileKind::kPack:
        return file.contents().starts_with(kPackMagic);
      case FileKind::kCases:
        return !read_cases({path}, true).empty();
      case FileKind::kQuantization:
        return !read_quantization(path).recipe.empty();
    }
  } catch (const Error&) {
    // What cannot be read as this kind is not of it.
  }
  return false;
}

}  // namespace permuted
