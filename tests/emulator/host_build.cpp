#include "tests/emulator/host_build.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <boost/algorithm/string/erase.hpp>
#include <map>
#include <stdexcept>

#include "jit/codegen/templates.hpp"
#include "tests/support/system.hpp"

namespace permuted::emulator {
namespace {

// Writes the embedded templates, so the very text that NVRTC gets is tested. Returns their
// includes.
std::string write_templates(const test::TemporaryDirectory& directory,
                            const std::optional<Mutation>& mutation) {
  std::string includes;
  for (const SourceFile& file : kernel_templates()) {
    if (file.name.ends_with("/hardware.cuh")) continue;
    std::string text(file.text);
    if (mutation && mutation->file == file.name) {
      const std::size_t at = text.find(mutation->before);
      if (at == std::string::npos || at != text.rfind(mutation->before)) {
        throw std::logic_error("the mutation must match once: " + mutation->before);
      }
      text.replace(at, mutation->before.size(), mutation->after);
    }
    std::filesystem::create_directories(std::filesystem::path(directory / file.name).parent_path());
    test::write_file(directory / file.name, text);
    includes += fmt::format("#include \"{}\"\n", file.name);
  }
  return includes;
}

}  // namespace

std::vector<KernelEntry> build(const std::vector<KernelSource>& kernels,
                               const std::optional<Mutation>& mutation) {
  const test::TemporaryDirectory directory;
  std::string program = write_templates(directory, mutation);
  std::map<std::string, std::size_t> texts;
  std::map<std::string, std::size_t> numbers;
  for (const KernelSource& kernel : kernels) {
    const auto [text, is_new_text] = texts.try_emplace(kernel.text, texts.size());
    // Many kernels have one name, which only C++ linkage can tell apart.
    if (is_new_text) {
      program += fmt::format("namespace kernel_{} {{\n{}}}\n", text->second,
                             boost::erase_all_copy(kernel.text, "extern \"C\""));
    }
    const auto [entry, is_new] = numbers.try_emplace(kernel.entry + kernel.text, numbers.size());
    if (!is_new) continue;
    program += fmt::format(
        "extern \"C\" __attribute__((visibility(\"default\"))) void launch_{}(void** arguments) "
        "{{\n"
        "  permuted::emulator::call_kernel(kernel_{}::{}, arguments);\n}}\n",
        entry->second, text->second, kernel.entry);
  }
  test::write_file(directory / "kernels.cpp", program);

  // Fibers leave stack poison behind, so AddressSanitizer watches the heap only.
  const test::Finished compiler = test::run(
      {PERMUTED_HOST_COMPILER, "-std=c++20", "-O0", "-shared", "-fPIC", "-fvisibility=hidden",
       "-fsanitize=address,alignment,bounds,shift", "-fno-sanitize-recover=all",
       "--param=asan-stack=0", fmt::format("-I{}/tests/emulator/host", PERMUTED_SOURCE_DIR),
       "-I" + directory.path(), "-Wno-psabi", directory / "kernels.cpp", "-o",
       directory / "kernels.so"});
  if (compiler.exit_code != 0) throw std::runtime_error(compiler.errors);
  void* library = dlopen((directory / "kernels.so").c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());

  std::vector<KernelEntry> entries;
  entries.reserve(kernels.size());
  for (const KernelSource& kernel : kernels) {
    const std::string name = fmt::format("launch_{}", numbers.at(kernel.entry + kernel.text));
    entries.push_back(reinterpret_cast<KernelEntry>(dlsym(library, name.c_str())));
  }
  return entries;
}

}  // namespace permuted::emulator
