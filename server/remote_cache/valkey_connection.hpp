#pragma once

#include <vector>

#include "server/base/byte_stream.hpp"
#include "server/remote_cache/remote_settings.hpp"

struct redisReader;

namespace permuted {

using ValkeyCommand = std::vector<std::string>;

struct ValkeyReply {
  enum class Kind { kError, kNil, kValue };
  Kind kind = Kind::kError;
  std::string text;  // A string or an error. Empty for a number.
};

// One connection, for one command at a time. hiredis speaks the protocol, and Asio does the I/O, so
// that a silent server blocks no thread. Calls have no time limit, and end when it is closed.
class ValkeyConnection {
 public:
  // No reply that we ask for is longer.
  static constexpr std::size_t kMaxReplyBytes = 32 << 20;

  explicit ValkeyConnection(asio::io_context& io);

  // These throw if the connection cannot be used any more.
  Task<void> connect(const Address& address);
  Task<void> log_in(const RemoteServer& server);  // With TLS first, if it has that.
  Task<ValkeyReply> exchange(const ValkeyCommand& command);

  void close() { stream_.close(); }

 private:
  Task<ValkeyReply> read_reply();

  ByteStream stream_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
};

}  // namespace permuted
