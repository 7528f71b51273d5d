#include "tests/support/grpc_call.hpp"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>

#include "client/transport/channel.hpp"
#include "core/base/error.hpp"
#include "server/http/grpc.hpp"

namespace permuted::test {
namespace {

struct GrpcCall {
  std::string unsent;
  std::string received{};
  std::map<std::string, std::string> headers{};
};

using Session = std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)>;

GrpcCall& call_of(nghttp2_session* session, std::int32_t stream) {
  return *static_cast<GrpcCall*>(nghttp2_session_get_stream_user_data(session, stream));
}

Session open_session(int& open_streams) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_header_callback(
      callbacks, [](auto* session, auto* frame, auto* name, auto name_bytes, auto* value,
                    auto value_bytes, auto, void*) {
        call_of(session, frame->hd.stream_id).headers[{name, name + name_bytes}] = {
            value, value + value_bytes};
        return 0;
      });
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
      callbacks, [](auto* session, auto, auto stream, auto* bytes, auto count, void*) {
        call_of(session, stream).received.append(bytes, bytes + count);
        return 0;
      });
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks,
                                                         [](auto*, auto, auto, void* open) {
                                                           --*static_cast<int*>(open);
                                                           return 0;
                                                         });
  nghttp2_session* session = nullptr;
  nghttp2_session_client_new(&session, callbacks, &open_streams);
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_submit_settings(session, 0, nullptr, 0);
  return {session, nghttp2_session_del};
}

std::int32_t submit(nghttp2_session* session, std::string_view method, GrpcCall& call) {
  std::array<std::array<std::string, 2>, 5> texts{
      {{":method", "POST"},
       {":scheme", "http"},
       {":authority", "localhost"},
       {":path", std::string(kServicePath).append(method)},
       {"content-type", "application/grpc"}}};
  std::vector<nghttp2_nv> head;
  head.reserve(texts.size());
  for (auto& [name, value] : texts) {
    head.push_back({reinterpret_cast<std::uint8_t*>(name.data()),
                    reinterpret_cast<std::uint8_t*>(value.data()), name.size(), value.size(), 0});
  }
  const nghttp2_data_provider body{.read_callback = [](auto* own, auto stream, auto* frame,
                                                       auto room, auto* flags, auto*, void*) {
    std::string& unsent = call_of(own, stream).unsent;
    const std::size_t count = unsent.copy(reinterpret_cast<char*>(frame), room);
    if (unsent.erase(0, count).empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return static_cast<ssize_t>(count);
  }};
  return nghttp2_submit_request(session, nullptr, head.data(), head.size(), &body, &call);
}

void send_all(nghttp2_session* session, int socket) {
  const std::uint8_t* bytes = nullptr;
  for (ssize_t count = 0; (count = nghttp2_session_mem_send(session, &bytes)) > 0;) {
    if (send(socket, bytes, count, MSG_NOSIGNAL) != count) fail(Code::kUnavailable, "cannot send");
  }
}

}  // namespace

std::vector<std::string> call_over_grpc(const Address& address, std::string_view method,
                                        const std::vector<std::string>& messages) {
  std::string why;
  const Descriptor socket = connect_to(address, why);
  if (!socket) fail(Code::kUnavailable, "{}", why);
  std::vector<GrpcCall> calls;
  calls.reserve(messages.size());
  for (const std::string& message : messages)
    calls.push_back(
        {MessagePrefix{.length = static_cast<std::uint32_t>(message.size())}.bytes() + message});
  GrpcCall cancelled = calls.at(0);
  int open_streams = static_cast<int>(calls.size()) + 1;
  const Session session = open_session(open_streams);
  const std::int32_t extra = submit(session.get(), method, cancelled);
  send_all(session.get(), socket.get());
  nghttp2_submit_rst_stream(session.get(), 0, extra, NGHTTP2_CANCEL);
  for (GrpcCall& call : calls) submit(session.get(), method, call);
  for (std::vector<std::uint8_t> bytes(1 << 16); open_streams > 0;) {
    send_all(session.get(), socket.get());
    const ssize_t count = recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (count <= 0) fail(Code::kUnavailable, "the connection broke");
    if (nghttp2_session_mem_recv(session.get(), bytes.data(), count) < 0)
      fail(Code::kInternal, "bad HTTP/2");
  }
  std::vector<std::string> replies;
  for (GrpcCall& call : calls) {
    const std::string& status = call.headers["grpc-status"];
    if (status != "0")
      fail(status.empty() ? Code::kUnavailable : static_cast<Code>(std::stoi(status)), "{}",
           call.headers["grpc-message"]);
    replies.push_back(call.received.substr(MessagePrefix::kBytes));
  }
  return replies;
}

}  // namespace permuted::test
