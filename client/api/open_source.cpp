#include "client/api/open_source.hpp"

#include "client/sources/local_source.hpp"
#include "client/sources/settings.hpp"
#include "client/transport/daemon_source.hpp"
#include "core/base/error.hpp"

namespace permuted {

SharedSource open_source(const ClientOptions& options) {
  const std::string server = server_setting(options);
  if (server == kLocalServer) return make_local_source(options);
#if PERMUTED_HAS_DAEMON
  return make_daemon_source(options);
#else
  if (server.empty()) return make_local_source(options);
  fail(Code::kFailedPrecondition,
       "server: {} cannot be called, since this library was built with PERMUTED_DAEMON=OFF",
       in_quotes(server));
#endif
}

}  // namespace permuted
