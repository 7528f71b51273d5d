#include "server/http/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <boost/endian/conversion.hpp>

#include "core/base/error.hpp"

namespace permuted {
namespace {

constexpr std::string_view kMagic = "\x1f\x8b";
constexpr std::size_t kLeastBytes = 18;
constexpr std::size_t kSizeBytes = 4;
// Deflate cannot do better, so a stream that claims more is damaged.
constexpr Int kBestRatio = 1032;
// zlib's way to ask for the gzip framing.
constexpr int kGzipWindowBits = MAX_WBITS + 16;

[[noreturn]] void refuse() { reject("body: it is not one whole gzip stream"); }

}  // namespace

Int inflated_size(std::string_view gzip) {
  if (gzip.empty()) return 0;
  if (gzip.size() < kLeastBytes || !gzip.starts_with(kMagic)) refuse();
  const Int bytes = boost::endian::load_little_u32(
      reinterpret_cast<const unsigned char*>(&gzip[gzip.size() - kSizeBytes]));
  if (bytes > kBestRatio * std::ssize(gzip)) refuse();
  return bytes;
}

std::string inflate_gzip(std::string_view gzip) {
  std::string plain(inflated_size(gzip), '\0');
  // Connect says that an empty body is never decompressed.
  if (gzip.empty()) return plain;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(gzip.data()),
                  .avail_in = static_cast<uInt>(gzip.size()),
                  .next_out = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_out = static_cast<uInt>(plain.size())};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  const int result = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (result != Z_STREAM_END || stream.avail_in != 0 || stream.avail_out != 0) refuse();
  return plain;
}

}  // namespace permuted
