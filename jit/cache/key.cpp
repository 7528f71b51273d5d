#include "jit/cache/key.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <boost/endian/buffers.hpp>
#include <memory>

#include "core/base/error.hpp"
#include "jit/nvrtc/compilation.hpp"

namespace permuted {

Digest hash_fields(std::span<const std::string_view> fields) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool ok = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  for (const std::string_view field : fields) {
    const boost::endian::little_uint64_buf_t length(field.size());
    ok = ok && EVP_DigestUpdate(context.get(), length.data(), sizeof length) == 1 &&
         EVP_DigestUpdate(context.get(), field.data(), field.size()) == 1;
  }
  Digest digest{};
  if (!ok || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1)
    fail(Code::kInternal, "OpenSSL cannot compute SHA-256");
  return digest;
}

Digest sign(std::string_view secret, std::string_view bytes) {
  Digest signature{};
  if (HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), signature.data(),
           nullptr) == nullptr)
    fail(Code::kInternal, "OpenSSL cannot compute an HMAC");
  return signature;
}

Key::Key(const Digest& digest) : text_(fmt::format("{:02x}", fmt::join(digest, ""))) {}

bool Key::is_valid(std::string_view text) {
  return text.size() == 2 * sizeof(Digest) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Key Key::parse(std::string_view text) {
  if (!is_valid(text)) reject("key: {} is not 64 lower-case hex digits", in_quotes(text));
  Key key;
  key.text_ = text;
  return key;
}

Key kernel_key(const internal::Compilation& compilation, std::string_view nvrtc_identity) {
  std::vector<std::string_view> fields{"compiled", compilation.source(), compilation.file_name(),
                                       nvrtc_identity};
  const std::vector<std::string> options = options_of(compilation);
  for (const std::string& option : options) fields.insert(fields.end(), {"option", option});
  for (const std::string& name : compilation.name_expressions())
    fields.insert(fields.end(), {"name", name});
  for (const SourceFile& file : headers_of(compilation))
    fields.insert(fields.end(), {"header", file.name, file.text});
  return Key(hash_fields(fields));
}

}  // namespace permuted
