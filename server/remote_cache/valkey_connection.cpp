#include "server/remote_cache/valkey_connection.hpp"

#include <hiredis/hiredis.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"

namespace permuted {
namespace {

constexpr std::size_t kReadBytes = 64 * kKiB;

std::string wire_form(const ValkeyCommand& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* text = nullptr;
  const auto size =
      redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, decltype(&redisFreeCommand)> owner(text, redisFreeCommand);
  return {text, static_cast<std::size_t>(size)};
}

std::optional<ValkeyReply> take_reply(redisReader& reader) {
  void* object = nullptr;
  if (redisReaderGetReply(&reader, &object) != REDIS_OK)
    fail(Code::kUnavailable, "its reply is malformed: {}", in_quotes(reader.errstr));
  if (object == nullptr) return std::nullopt;
  const std::unique_ptr<void, decltype(&freeReplyObject)> owner(object, freeReplyObject);
  const auto& reply = *static_cast<const redisReply*>(object);

  return ValkeyReply{reply.type == REDIS_REPLY_ERROR ? ValkeyReply::Kind::kError
                     : reply.type == REDIS_REPLY_NIL ? ValkeyReply::Kind::kNil
                                                     : ValkeyReply::Kind::kValue,
                     reply.str == nullptr ? "" : std::string(reply.str, reply.len)};
}

}  // namespace

ValkeyConnection::ValkeyConnection(asio::io_context& io)
    : stream_(Socket(io)), reader_(redisReaderCreate(), redisReaderFree) {
  if (!reader_) throw std::bad_alloc();
}

Task<void> ValkeyConnection::connect(const Address& address) {
  asio::ip::tcp::resolver resolver(stream_.get_executor());
  std::vector<Socket::endpoint_type> endpoints;
  const auto found =
      co_await resolver.async_resolve(address.host, address.port, asio::use_awaitable);
  for (const auto& each : found) endpoints.emplace_back(each.endpoint());
  co_await asio::async_connect(stream_.socket(), endpoints, asio::use_awaitable);
  stream_.socket().set_option(asio::ip::tcp::no_delay(true));
}

Task<void> ValkeyConnection::log_in(const RemoteServer& server) {
  if (server.tls) co_await stream_.connect_tls(server.tls, server.address.host);
  std::vector<ValkeyCommand> commands;
  if (!server.user.empty()) {
    commands.push_back({"AUTH", server.user, server.password});
  } else if (!server.password.empty()) {
    commands.push_back({"AUTH", server.password});
  }
  // This also finds out whether a password is wanted.
  commands.push_back(server.database.empty() ? ValkeyCommand{"PING"}
                                             : ValkeyCommand{"SELECT", server.database});
  for (const ValkeyCommand& command : commands) {
    const ValkeyReply reply = co_await exchange(command);
    if (reply.kind != ValkeyReply::Kind::kError) continue;
    // Show only the first word of an AUTH error, since the rest may repeat the password.
    const std::size_t shown = command[0] == "AUTH" ? reply.text.find(' ') : std::string::npos;
    fail(Code::kUnauthenticated, "it refused {}: {}", command[0],
         in_quotes(reply.text.substr(0, shown)));
  }
}

Task<ValkeyReply> ValkeyConnection::exchange(const ValkeyCommand& command) {
  const std::string request = wire_form(command);
  co_await asio::async_write(stream_, asio::buffer(request), asio::use_awaitable);
  co_return co_await read_reply();
}

Task<ValkeyReply> ValkeyConnection::read_reply() {
  std::string bytes(kReadBytes, '\0');
  for (std::size_t total = 0; total <= kMaxReplyBytes;) {
    const std::size_t count =
        co_await stream_.async_read_some(asio::buffer(bytes), asio::use_awaitable);
    // We ask for no lists, and hiredis would allocate for whatever length a list claims.
    if (total == 0 && std::string_view("+-:$").find(bytes[0]) == std::string_view::npos)
      fail(Code::kUnavailable, "its reply is malformed: {}",
           in_quotes(bytes.substr(0, std::min<std::size_t>(count, 32))));
    total += count;
    redisReaderFeed(reader_.get(), bytes.data(), count);
    if (std::optional<ValkeyReply> reply = take_reply(*reader_)) co_return std::move(*reply);
  }
  fail(Code::kResourceExhausted, "its reply is over {} bytes", kMaxReplyBytes);
}

}  // namespace permuted
