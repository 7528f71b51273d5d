#include "client/transport/private_daemon.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <filesystem>
#include <set>
#include <sstream>

#include "client/sources/settings.hpp"
#include "core/base/error.hpp"
#include "core/base/integers.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

std::string runtime_directory() {
  const std::string base = environment("XDG_RUNTIME_DIR");
  // The variable is often inherited from another user, as under sudo.
  struct stat status {};
  const bool is_ours =
      base.starts_with('/') && stat(base.c_str(), &status) == 0 && status.st_uid == geteuid();
  std::string directory = is_ours ? base + "/permuted" : fmt::format("/tmp/permuted-{}", geteuid());
  if (mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail(Code::kFailedPrecondition, "cannot make {}: {}", directory, system_message(errno));
  }
  if (lstat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail(Code::kPermissionDenied,
         "{} must be a directory of yours with mode 0700; remove it, or set XDG_RUNTIME_DIR",
         directory);
  }
  return directory;
}

// The file that holds this code: libpermuted, or a program that has it built in.
fs::path own_file() {
  Dl_info info{};
  const bool is_library = dladdr(reinterpret_cast<void*>(&own_file), &info) != 0 &&
                          std::string_view(info.dli_fname).find(".so") != std::string_view::npos;
  std::error_code ignored;
  return fs::canonical(is_library ? info.dli_fname : "/proc/self/exe", ignored);
}

std::string daemon_program() {
  if (std::string named = environment("PERMUTED_PROGRAM"); !named.empty()) return named;
  const fs::path here = own_file().parent_path();
  for (const fs::path& path : {here / "permuted", here / PERMUTED_BIN_FROM_LIB / "permuted"}) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored)) return path.lexically_normal();
  }
  return "permuted";
}

// The PERMUTED_ variables that a daemon may read, in order. They go into the socket's name, which
// is not secret. So for a key or a password, the result shows only that it is set.
std::string settings_in_environment() {
  const std::set<std::string_view> others{"SERVER", "TOKEN",         "CONNECT_TIMEOUT", "CACHE_DIR",
                                          "NVRTC",  "EXACT_KERNELS", "ACCELERATE",      "PACK"};
  constexpr std::string_view kPrefix = "PERMUTED_";
  std::set<std::string> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (!text.starts_with(kPrefix) || equals >= text.size() - 1) continue;
    const std::string_view name = text.substr(kPrefix.size(), equals - kPrefix.size());
    std::string_view value = text.substr(equals + 1);
    if (name == "REMOTE_CACHE") value.remove_prefix(value.rfind('@') + 1);
    if (name == "REMOTE_KEY" || name == "REMOTE_PASSWORD") value = "";
    if (!others.contains(name)) settings.insert(fmt::format("{}={}", name, value));
  }
  return fmt::to_string(fmt::join(settings, "\n"));
}

// The driver that a new daemon would most likely load. One that started with another, or with none,
// would not see the caller's GPUs.
std::string driver_file() {
  std::istringstream folders(
      environment("LD_LIBRARY_PATH") +
      ":/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:/usr/lib/wsl/lib");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code error;
    const fs::path file = fs::canonical(folder + "/libcuda.so.1", error);
    if (!error) return file;
  }
  return "";
}

std::uint32_t checksum_of(const std::string& text) {
  boost::crc_32_type digest;
  digest.process_bytes(text.data(), text.size());
  return digest.checksum();
}

}  // namespace

Address private_address(const std::string& nvrtc) {
  std::string settings = default_cache_directory();
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    // An empty mask hides every device, so it must hash differently from an unset variable.
    settings += std::getenv(name) == nullptr ? "\n" : "\n=" + environment(name);
  }
  settings += settings_in_environment();
  return {.path = fmt::format("{}/{}-{:08x}-{:08x}.sock", runtime_directory(), PERMUTED_VERSION,
                              checksum_of(settings), checksum_of(nvrtc + "\n" + driver_file()))};
}

std::vector<Address> addresses_like(const Address& address) {
  const std::string common = address.path.substr(0, address.path.rfind('-'));
  std::vector<Address> found{address};
  std::error_code ignored;
  for (const fs::path& path :
       fs::directory_iterator(fs::path(address.path).parent_path(), ignored)) {
    if (path.native().starts_with(common) && path.extension() == ".sock" && path != address.path)
      found.push_back({.path = path});
  }
  return found;
}

DaemonProgram find_daemon_program() {
  DaemonProgram program{daemon_program(), {}};
  for (char** entry = environ; *entry != nullptr; ++entry) program.variables.emplace_back(*entry);
  return program;
}

std::optional<std::string> start_private_daemon(const DaemonProgram& program,
                                                const Address& address, const std::string& nvrtc) {
  // Unlike a pipe, a file cannot keep us waiting if another thread forks while it is open.
  const Descriptor errors(memfd_create("permuted-errors", MFD_CLOEXEC));
  std::vector<std::string> command{"permuted", "serve", "--private", "--listen",
                                   to_string(address)};
  if (!nvrtc.empty()) command.insert(command.end(), {"--nvrtc", nvrtc});
  const pid_t starter = spawn(program.path, command, {-1, -1, errors.get()}, program.variables);
  if (wait_for_exit(starter) == 0) return std::nullopt;
  return read_whole(errors.get(), kMiB).value_or("");
}

}  // namespace permuted
