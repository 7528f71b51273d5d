// gRPC's spelling of headers, messages and errors.
#pragma once

#include <chrono>

#include "server/http/codec.hpp"

namespace permuted {

constexpr std::string_view kHealthCheck = "/grpc.health.v1.Health/Check";
constexpr std::string_view kHealthWatch = "/grpc.health.v1.Health/Watch";

// Nothing for a content type that is not gRPC's.
std::optional<Encoding> grpc_encoding_of(std::string_view content_type);

// Of either version. Their messages are the same on the wire.
bool is_reflection(std::string_view path);

// Nothing for empty text. It rounds up.
std::optional<std::chrono::milliseconds> parse_grpc_timeout(std::string_view text);

// What goes before each message.
struct MessagePrefix {
  static constexpr std::size_t kBytes = 5;

  bool is_compressed = false;
  std::uint32_t length = 0;

  static MessagePrefix read(std::string_view bytes);
  [[nodiscard]] std::string bytes() const;
};

// For the header grpc-message. It is cut short, since clients refuse a reply with large headers.
std::string grpc_message_of(std::string_view text);

}  // namespace permuted
