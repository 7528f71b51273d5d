// Owners and wrappers for the few system calls that both the client and the daemon make.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace permuted {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

// Empty if the variable is not set.
std::string environment(const char* name);

// Both block, and go on after a signal. They return false on an error or an early end of file.
bool read_exactly(int descriptor, std::span<char> bytes);
bool write_all(int descriptor, std::string_view bytes);

// From the start of a file to its end. Nothing if it cannot be read or is over `max_bytes`.
std::optional<std::string> read_whole(int descriptor, std::size_t max_bytes);

// Starts a program in a process session of its own, with default signal handling and no descriptors
// but the standard three. A descriptor given as -1 becomes /dev/null. With no `variables`, it
// inherits ours.
pid_t spawn(const std::string& program, std::vector<std::string> arguments,
            std::array<int, 3> standard,
            std::optional<std::vector<std::string>> variables = std::nullopt);

// Returns the status as waitpid gives it, or 0 if the process was reaped elsewhere.
int wait_for_exit(pid_t pid);

// The user at the other end of a Unix socket.
std::optional<uid_t> peer_user(int socket);

}  // namespace permuted
