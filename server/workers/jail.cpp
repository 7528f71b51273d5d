#include "server/workers/jail.hpp"

#include <seccomp.h>

#include <memory>

#include "core/base/error.hpp"

namespace permuted {

void hide_all_files() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  int result = filter ? 0 : -ENOMEM;
  for (const char* name :
       {"open", "openat", "openat2", "creat", "stat", "lstat", "newfstatat", "statx", "access",
        "faccessat", "faccessat2", "readlink", "readlinkat", "execve"}) {
    const int call = seccomp_syscall_resolve_name(name);
    // Not every architecture has the older calls.
    if (result == 0 && call >= 0)
      result = seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(ENOENT), call, 0);
  }
  if (result == 0) result = seccomp_load(filter.get());
  if (result != 0) {
    fail(Code::kFailedPrecondition,
         "users' sources cannot be compiled here, since a seccomp filter cannot be set: {}",
         system_message(-result));
  }
}

}  // namespace permuted
