// Run by the build: compiles the built-in kernels, and writes them as the C++ file that it is
// given.
#include <fmt/format.h>

#include <regex>

#include "core/base/parallel.hpp"
#include "jit/codegen/render.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "jit/nvrtc/search.hpp"
#include "posix/atomic_file.hpp"

namespace permuted {
namespace {

constexpr int kOldestArchitecture = 70;

// A cubin runs on every later GPU of its major version, so the first of each is enough.
std::vector<int> first_of_each_major(const internal::CompilerLibrary& nvrtc) {
  std::vector<int> numbers;
  for (const int number : nvrtc.architectures()) {
    if (number >= kOldestArchitecture && (numbers.empty() || numbers.back() / 10 != number / 10))
      numbers.push_back(number);
  }
  return numbers;
}

// A driver refuses PTX that is marked as later than itself, even if it needs nothing new. These
// kernels need nothing that CUDA 12.0 and sm_70 lack.
std::string marked_as_oldest(std::string ptx) {
  ptx = std::regex_replace(ptx, std::regex(R"(\.version \d+\.\d+)"), ".version 8.0");
  return std::regex_replace(ptx, std::regex(R"(\.target sm_\d+)"),
                            fmt::format(".target sm_{}", kOldestArchitecture));
}

std::string as_literal(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) fmt::format_to(std::back_inserter(text), "\\{:o}", byte);
  return fmt::format("{{\"{}\", {}}}", text, bytes.size());
}

void write_images(const std::string& path) {
  InstalledNvrtc installed;
  const Nvrtc& nvrtc = installed.for_architecture();
  std::vector<int> numbers = first_of_each_major(nvrtc.library());
  std::vector<std::string> images(numbers.size() + 1);
  parallel_for(std::ssize(images), usable_cores(), [&](Int i) {
    const bool is_ptx = i == std::ssize(numbers);
    const std::string arch =
        is_ptx ? fmt::format("compute_{}", numbers.at(0)) : fmt::format("sm_{}", numbers[i]);
    const std::string image =
        nvrtc.compile(generated_compilation(render_built_in_source(), arch)).cubin();
    images[i] = fmt::format("{{{}, {}, {}}}", is_ptx ? 0 : numbers[i],
                            is_ptx ? 0 : nvrtc.library().major_version(),
                            as_literal(is_ptx ? marked_as_oldest(image) : image));
  });
  AtomicFile file(path, 0644);
  file.write(fmt::format(R"(#include "client/cuda/built_in_images.hpp"

std::span<const permuted::BuiltInImage> permuted::built_in_images() {{
  static constexpr BuiltInImage kImages[] = {{{}}};
  return kImages;
}}
)",
                         fmt::to_string(fmt::join(images, ",\n"))));
  file.commit();
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) {
  try {
    permuted::write_images(argc == 2 ? argv[1] : "");
    return EXIT_SUCCESS;
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "cannot compile the built-in kernels: %s\n", exception.what());
    return EXIT_FAILURE;
  }
}
