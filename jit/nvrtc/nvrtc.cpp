#include "jit/nvrtc/nvrtc.hpp"

#include <fmt/format.h>
#include <link.h>
#include <nvrtc.h>

#include <cstring>
#include <filesystem>

#include "core/base/integers.hpp"
#include "core/base/text.hpp"
#include "jit/nvrtc/compilation.hpp"
#include "posix/posix.hpp"
#include "posix/symbols.hpp"

// clang-format off
#define PERMUTED_NVRTC_FUNCTIONS(X)                                                   \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
  X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog)              \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcAddNameExpression) X(nvrtcGetLoweredName) \
  X(nvrtcGetPTXSize) X(nvrtcGetPTX)
// clang-format on

namespace permuted {

struct Nvrtc::Functions {
#define PERMUTED_DECLARE(name) \
  decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PERMUTED_NVRTC_FUNCTIONS(PERMUTED_DECLARE)
#undef PERMUTED_DECLARE
};

namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxLogBytes = 256 * kKiB;

// The build id in these ELF notes, or empty if they hold none.
std::string build_id_in(std::span<const unsigned char> notes) {
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t body = sizeof note + round_up(note.n_namesz, 4);
    const std::size_t end = body + round_up(note.n_descsz, 4);
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID)
      return fmt::format("{:02x}", fmt::join(notes.subspan(body, note.n_descsz), ""));
    notes = notes.subspan(end);
  }
  return "";
}

struct BuildIdSearch {
  ElfW(Addr) base;
  std::string id;
};

int search_library(dl_phdr_info* library, std::size_t /*size*/, void* data) {
  auto& search = *static_cast<BuildIdSearch*>(data);
  if (library->dlpi_addr != search.base) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const auto* notes = reinterpret_cast<const unsigned char*>(search.base + segment.p_vaddr);
    search.id += build_id_in({notes, segment.p_memsz});
  }
  return 1;
}

// The linker's build id of the loaded library, which stays right even if its file is replaced.
std::string build_id(const link_map& library) {
  BuildIdSearch search{library.l_addr, ""};
  dl_iterate_phdr(search_library, &search);
  if (!search.id.empty()) return search.id;
  return fmt::format("{}@{}", fs::file_size(library.l_name),
                     fs::last_write_time(library.l_name).time_since_epoch().count());
}

// A toolkit has its headers beside the library's folder, and Debian one level higher. NVIDIA's
// wheels for CUDA 12 each have a folder of their own.
std::vector<std::string> header_folders_of(const fs::path& library) {
  std::error_code ignored;
  const fs::path root = fs::canonical(library, ignored).parent_path().parent_path();
  const fs::path above = root.parent_path();
  std::vector<std::string> folders;
  for (const fs::path& folder :
       {root / "include", root / "include/cccl", above / "include", above / "include/cccl",
        above / "cuda_runtime/include", above / "cuda_cccl/include", above / "cuda_nvcc/include"}) {
    const auto has = [&](const char* name) { return fs::exists(folder / name, ignored); };
    if (has("cuda_fp16.h") || has("cuda/std") || has("crt/mma.h")) folders.push_back(folder);
  }
  return folders;
}

std::string advice_for_missing_file(int major_version) {
  return fmt::format(
      "The compiler reads no file. Name a header by a relative path in an include directory, or "
      "pass its text. If it is one of CUDA's, install the toolkit, or run: pip install "
      "'permuted[cu{}]'",
      major_version);
}

// It is no error if the library cannot give the list: a compile then says what it lacks.
std::vector<int> architectures_of(void* library) {
  const auto count_all = reinterpret_cast<decltype(&nvrtcGetNumSupportedArchs)>(
      dlsym(library, "nvrtcGetNumSupportedArchs"));
  const auto list_all =
      reinterpret_cast<decltype(&nvrtcGetSupportedArchs)>(dlsym(library, "nvrtcGetSupportedArchs"));
  int count = 0;
  if (count_all == nullptr || list_all == nullptr || count_all(&count) != NVRTC_SUCCESS) return {};
  std::vector<int> numbers(count);
  if (list_all(numbers.data()) != NVRTC_SUCCESS) return {};
  return numbers;
}

}  // namespace

// One nvrtcProgram.
class Nvrtc::Run {
 public:
  Run(const Functions& api, const internal::Compilation& compilation) : api_(api) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const SourceFile& file : headers_of(compilation)) {
      names.push_back(file.name.data());
      texts.push_back(file.text.data());
    }
    check(api_.nvrtcCreateProgram(&program_, compilation.source().c_str(),
                                  compilation.file_name().c_str(), static_cast<int>(names.size()),
                                  texts.data(), names.data()));
  }
  ~Run() { api_.nvrtcDestroyProgram(&program_); }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  void add_name(const std::string& name) const {
    check(api_.nvrtcAddNameExpression(program_, name.c_str()));
  }

  [[nodiscard]] nvrtcResult compile(const std::vector<std::string>& options) const {
    std::vector<const char*> pointers;
    pointers.reserve(options.size());
    for (const std::string& option : options) pointers.push_back(option.c_str());
    return api_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  [[nodiscard]] std::string log() const {
    std::size_t bytes = 0;
    check(api_.nvrtcGetProgramLogSize(program_, &bytes));
    std::string text(bytes, '\0');
    check(api_.nvrtcGetProgramLog(program_, text.data()));
    text = as_utf8(text.c_str());
    if (text.size() > kMaxLogBytes) text.resize(text.rfind('\n', kMaxLogBytes - 1) + 1);
    return text;
  }

  [[nodiscard]] std::string cubin() const {
    std::size_t bytes = 0;
    check(api_.nvrtcGetCUBINSize(program_, &bytes));
    if (bytes == 0) fail(Code::kInternal, "NVRTC gave no cubin");
    std::string image(bytes, '\0');
    check(api_.nvrtcGetCUBIN(program_, image.data()));
    return image;
  }

  [[nodiscard]] std::string ptx() const {
    std::size_t bytes = 0;
    check(api_.nvrtcGetPTXSize(program_, &bytes));
    std::string text(bytes, '\0');
    check(api_.nvrtcGetPTX(program_, text.data()));
    return text;
  }

  [[nodiscard]] std::string lowered(const std::string& name) const {
    const char* text = nullptr;
    if (api_.nvrtcGetLoweredName(program_, name.c_str(), &text) != NVRTC_SUCCESS)
      reject("name_expressions: {} names no kernel or device variable", in_quotes(name));
    return text;
  }

 private:
  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      fail(Code::kInternal, "NVRTC: {}", api_.nvrtcGetErrorString(result));
  }

  const Functions& api_;
  nvrtcProgram program_ = nullptr;
};

Nvrtc::Nvrtc(void* library, bool is_guest) : functions_(std::make_unique<Functions>()) {
#define PERMUTED_LOAD(name) \
  load_symbol(functions_->name, library, #name, "the library is not NVRTC 12 or later");
  PERMUTED_NVRTC_FUNCTIONS(PERMUTED_LOAD)
#undef PERMUTED_LOAD
  int major = 0;
  int minor = 0;
  functions_->nvrtcVersion(&major, &minor);
  // NVRTC's own cache would duplicate ours, and makes NVRTC initialise the driver.
  const bool is_recent = std::pair(major, minor) >= std::pair(12, 9);
  if (is_recent) own_options_.emplace_back("--no-cache");
  if (is_recent && is_guest) own_options_.emplace_back("--modify-stack-limit=false");

  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  // NVRTC opens its builtins library by a bare name, and so would not find the copy in its own
  // folder. Loading that copy first makes NVRTC use it.
  const fs::path builtins =
      fs::path(map->l_name)
          .replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  version_ = fmt::format("{}.{}", major, minor);
  library_.set_identity(fmt::format("{} {}", version_, build_id(*map)));
  library_.set_description(fmt::format("{} ({})", version_, as_utf8(map->l_name)));
  library_.set_major_version(major);
  for (const std::string& folder : header_folders_of(map->l_name))
    library_.add_header_folders(as_utf8(folder));
  for (const int number : architectures_of(library)) library_.add_architectures(number);
}

Nvrtc::~Nvrtc() = default;

internal::Compiled Nvrtc::compile(const internal::Compilation& compilation) const {
  const Run run(*functions_, compilation);
  for (const std::string& name : compilation.name_expressions()) run.add_name(name);
  std::vector<std::string> options = options_of(compilation);
  options.insert(options.end(), own_options_.begin(), own_options_.end());
  const nvrtcResult result = run.compile(options);
  const std::string log = run.log();
  if (result == NVRTC_ERROR_OUT_OF_MEMORY ||
      (result != NVRTC_SUCCESS && log.find("error: out of memory") != std::string::npos))
    throw std::bad_alloc();
  if (result == NVRTC_ERROR_COMPILATION && compilation.is_users()) {
    const bool lacks_file = log.find("open source file") != std::string::npos;
    reject("source: it does not compile for {}\n{}{}", compilation.arch(), log,
           lacks_file ? advice_for_missing_file(library_.major_version()) : "");
  }
  if (result != NVRTC_SUCCESS && version_ == "12.0" &&
      log.find("parameter space") != std::string::npos) {
    fail(Code::kFailedPrecondition,
         "list_length: a list of over 128 tensors needs NVRTC 12.1 or later, not {}",
         library_.description());
  }
  if (result != NVRTC_SUCCESS) {
    fail(result == NVRTC_ERROR_INVALID_OPTION ? Code::kFailedPrecondition : Code::kInternal,
         "NVRTC {} cannot compile for {}: {}\n{}", library_.description(), compilation.arch(),
         functions_->nvrtcGetErrorString(result), log);
  }
  internal::Compiled compiled;
  compiled.set_cubin(compilation.arch().starts_with("compute_") ? run.ptx() : run.cubin());
  for (const std::string& name : compilation.name_expressions())
    compiled.add_lowered_names(run.lowered(name));
  compiled.set_is_users(compilation.is_users());
  compiled.set_log(log);
  compiled.set_label(compilation.label());
  compiled.set_arch(compilation.arch());
  compiled.set_nvrtc_version(version_);
  return compiled;
}

}  // namespace permuted
