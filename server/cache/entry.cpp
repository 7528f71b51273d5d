#include "server/cache/entry.hpp"

namespace permuted {
namespace {

constexpr std::string_view kMagicAndVersion{"PERMUTED\x01\0\0\0", 12};
constexpr std::size_t kHeaderBytes = kMagicAndVersion.size() + sizeof(Digest);

std::string header_for(const Key& key, std::string_view payload) {
  const Digest checksum = hash_fields(std::array<std::string_view, 2>{key.text(), payload});
  return std::string(kMagicAndVersion).append(checksum.begin(), checksum.end());
}

}  // namespace

std::string encode_entry(const Key& key, std::string_view payload) {
  return header_for(key, payload).append(payload);
}

std::optional<std::string> decode_entry(const Key& key, std::string_view entry) {
  if (entry.size() < kHeaderBytes) return std::nullopt;
  const std::string_view payload = entry.substr(kHeaderBytes);
  if (!entry.starts_with(header_for(key, payload))) return std::nullopt;
  return std::string(payload);
}

}  // namespace permuted
