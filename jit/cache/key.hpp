#pragma once

#include <permuted/internal/messages.pb.h>

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace permuted {

using Digest = std::array<unsigned char, 32>;

// SHA-256 over the fields, each with its length in front, so that no two lists hash alike.
Digest hash_fields(std::span<const std::string_view> fields);

// HMAC-SHA-256.
Digest sign(std::string_view secret, std::string_view bytes);

// The name of a cache entry. Its text is always 64 hex digits, so it is safe in a path.
class Key {
 public:
  explicit Key(const Digest& digest);
  // For text from a client.
  static Key parse(std::string_view text);
  static bool is_valid(std::string_view text);

  [[nodiscard]] const std::string& text() const { return text_; }
  bool operator==(const Key&) const = default;

 private:
  Key() = default;
  std::string text_;
};

// Covers all that shapes a cubin: the source, every header, the options and NVRTC's build.
Key kernel_key(const internal::Compilation& compilation, std::string_view nvrtc_identity);

}  // namespace permuted
