#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "cli/flags/command_line.hpp"
#include "core/base/error.hpp"

namespace {

// A closed standard descriptor would be given to the next file that we open, and messages would
// land in that file.
void reserve_standard_descriptors() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    reserve_standard_descriptors();
    const int code = permuted::run_command_line(argc, argv);
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    return code;
  } catch (const std::exception& exception) {
    const permuted::Error error = permuted::as_error(exception);
    std::fflush(stdout);
    std::fprintf(stderr, "permuted: %s\n", error.what());
    return error.code() == permuted::Code::kInvalidArgument ? permuted::kExitBadInput
                                                            : permuted::kExitFailed;
  }
}
