#include "jit/cache/entry.hpp"

#include <openssl/crypto.h>

#include <boost/endian/conversion.hpp>

namespace permuted {
namespace {

constexpr std::string_view kMagicAndVersion{"PERMUTED\x01\0\0\0", 12};
static_assert(kEntryHeaderBytes == kMagicAndVersion.size() + sizeof(Digest));

std::string header_for(const Key& key, std::string_view payload) {
  const Digest checksum = hash_fields(std::array<std::string_view, 2>{key.text(), payload});
  return std::string(kMagicAndVersion).append(checksum.begin(), checksum.end());
}

}  // namespace

std::string_view folder_name(EntryKind kind) {
  return kind == EntryKind::kKernel ? "kernels" : "tuning";
}

std::string encode_entry(const Key& key, std::string_view payload) {
  return header_for(key, payload).append(payload);
}

std::optional<std::string> decode_entry(const Key& key, std::string_view entry) {
  if (entry.size() < kEntryHeaderBytes) return std::nullopt;
  const std::string_view payload = entry.substr(kEntryHeaderBytes);
  if (!entry.starts_with(header_for(key, payload))) return std::nullopt;
  return std::string(payload);
}

bool is_of_later_format(std::string_view entry) {
  constexpr std::size_t kMagicBytes = 8;
  return entry.size() >= kMagicAndVersion.size() &&
         entry.starts_with(kMagicAndVersion.substr(0, kMagicBytes)) &&
         boost::endian::load_little_u32(
             reinterpret_cast<const unsigned char*>(&entry[kMagicBytes])) > 1;
}

std::string encode_signed_entry(const Key& key, std::string_view payload, std::string_view secret) {
  std::string entry = encode_entry(key, payload);
  const Digest signature = sign(secret, entry);
  entry.append(signature.begin(), signature.end());
  return entry;
}

std::optional<std::string> decode_signed_entry(const Key& key, std::string_view entry,
                                               std::string_view secret) {
  if (entry.size() < sizeof(Digest)) return std::nullopt;
  const std::string_view body = entry.substr(0, entry.size() - sizeof(Digest));
  if (CRYPTO_memcmp(sign(secret, body).data(), &entry[body.size()], sizeof(Digest)) != 0)
    return std::nullopt;
  return decode_entry(key, body);
}

}  // namespace permuted
