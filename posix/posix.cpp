#include "posix/posix.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "core/base/error.hpp"

namespace permuted {
namespace {

// Before glibc 2.34 they must be named one by one, which misses any that another thread opens
// meanwhile.
void close_others_in_child(posix_spawn_file_actions_t& actions) {
  using CloseFrom = int (*)(posix_spawn_file_actions_t*, int);
  if (void* function = dlsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np")) {
    reinterpret_cast<CloseFrom>(function)(&actions, 3);
    return;
  }
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    if (const int number = std::stoi(entry.path().filename()); number > 2)
      posix_spawn_file_actions_addclose(&actions, number);
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool read_exactly(int descriptor, std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, bytes.data(), bytes.size()));
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

std::optional<std::string> read_whole(int descriptor, std::size_t max_bytes) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || std::cmp_greater(status.st_size, max_bytes))
    return std::nullopt;
  std::string contents(status.st_size, '\0');
  if (lseek(descriptor, 0, SEEK_SET) != 0 || !read_exactly(descriptor, contents))
    return std::nullopt;
  return contents;
}

pid_t spawn(const std::string& program, std::vector<std::string> arguments,
            std::array<int, 3> standard, std::optional<std::vector<std::string>> variables) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < 3; ++target) {
    if (standard.at(target) >= 0)
      posix_spawn_file_actions_adddup2(&actions, standard.at(target), target);
  }
  for (int target = 0; target < 3; ++target) {
    if (standard.at(target) < 0)
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
  }
  close_others_in_child(actions);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const auto pointers_to = [](std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
  };
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, program.c_str(), &actions, &attributes, pointers_to(arguments).data(),
                   variables ? pointers_to(*variables).data() : environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    fail(Code::kUnavailable, "cannot start {}: {}", in_quotes(program), system_message(error));
  return pid;
}

int wait_for_exit(pid_t pid) {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

std::optional<uid_t> peer_user(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return std::nullopt;
  return credentials.uid;
}

}  // namespace permuted
