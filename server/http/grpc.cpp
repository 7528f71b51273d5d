#include "server/http/grpc.hpp"

#include <boost/endian/conversion.hpp>
#include <charconv>
#include <cmath>

#include "core/base/error.hpp"

namespace permuted {

std::optional<Encoding> grpc_encoding_of(std::string_view content_type) {
  const std::string_view name = content_type.substr(0, content_type.find_first_of("; "));
  if (name == "application/grpc" || name == "application/grpc+proto") return Encoding::kProto;
  return name == "application/grpc+json" ? std::optional(Encoding::kJson) : std::nullopt;
}

bool is_reflection(std::string_view path) {
  return path == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
         path == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
}

std::optional<std::chrono::milliseconds> parse_grpc_timeout(std::string_view text) {
  if (text.empty()) return std::nullopt;
  constexpr std::string_view kUnits = "HMSmun";
  constexpr std::array kMilliseconds{3.6e6, 6e4, 1e3, 1.0, 1e-3, 1e-6};
  // A longer time would overflow the clock.
  constexpr double kMost = 1e10;
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const std::size_t unit = kUnits.find(text.back());
  if (error != std::errc() || end + 1 != text.end() || unit == std::string_view::npos)
    reject("grpc-timeout: {} is not a number and a unit", in_quotes(text));
  return std::chrono::milliseconds(
      static_cast<Int>(std::min(std::ceil(count * kMilliseconds[unit]), kMost)));
}

MessagePrefix MessagePrefix::read(std::string_view bytes) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  if (bytes.size() != kBytes || data[0] > 1) reject("body: it is not a gRPC message");
  return {data[0] == 1, boost::endian::load_big_u32(data + 1)};
}

std::string MessagePrefix::bytes() const {
  std::string bytes(kBytes, is_compressed ? 1 : 0);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&bytes[1]), length);
  return bytes;
}

std::string grpc_message_of(std::string_view text) {
  constexpr std::size_t kMostBytes = 6 * kKiB;
  std::string encoded;
  for (const unsigned char byte : text) {
    const bool continues_letter = (byte & 0xC0) == 0x80;
    if (encoded.size() >= kMostBytes && !continues_letter) return encoded + "...";
    encoded += byte >= ' ' && byte <= '~' && byte != '%' ? std::string(1, static_cast<char>(byte))
                                                         : fmt::format("%{:02X}", byte);
  }
  // A header may neither start nor end with a space.
  if (encoded.ends_with(' ')) encoded.replace(encoded.size() - 1, 1, "%20");
  if (encoded.starts_with(' ')) encoded.replace(0, 1, "%20");
  return encoded;
}

}  // namespace permuted
