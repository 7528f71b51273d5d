#include "server/base/host.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/base/cgroup.hpp"
#include "posix/posix.hpp"

namespace permuted {

Int memory_limit() {
  return cgroup_memory_bytes(Int{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE));
}

Int raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  const rlim_t count = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
  return static_cast<Int>(std::min<rlim_t>(count, std::numeric_limits<int>::max()));
}

// By default glibc raises both thresholds to the size of the largest buffer so far, and each thread
// then keeps tens of MiB.
void return_large_buffers() {
  mallopt(M_MMAP_THRESHOLD, 256 * kKiB);
  mallopt(M_TRIM_THRESHOLD, 512 * kKiB);
}

void notify_service_manager(std::string_view state) {
  const std::string name = environment("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (name.empty() || name.size() > sizeof address.sun_path) return;
  name.copy(address.sun_path, name.size());
  // That is how a name in the abstract namespace is spelled.
  if (name[0] == '@') address.sun_path[0] = '\0';
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + name.size());
}

}  // namespace permuted
