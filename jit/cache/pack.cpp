#include "jit/cache/pack.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "jit/cache/disk_store.hpp"
#include "jit/cache/key.hpp"
#include "posix/posix.hpp"

namespace permuted {
namespace {

// The last is the one that is written.
constexpr std::array<std::string_view, 2> kPackVersions{{{"\x01\0\0\0", 4}, {"\x02\0\0\0", 4}}};
constexpr std::size_t kPackHeaderBytes =
    kPackMagic.size() + kPackVersions[0].size() + sizeof(Digest);
constexpr Int kMaxPackBytes = kGiB;

std::string pack_header_for(std::string_view payload, std::string_view version) {
  const Digest checksum = hash_fields(std::array{payload});
  return std::string(kPackMagic).append(version).append(checksum.begin(), checksum.end());
}

[[noreturn]] void refuse_pack(const std::string& path, std::string_view cause) {
  fail(Code::kFailedPrecondition, "the pack {} cannot be used: {}", in_quotes(path), cause);
}

std::string contents_of_pack(const std::string& path) {
  // Without O_NONBLOCK, a pipe would keep us waiting.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) refuse_pack(path, system_message(errno));
  if (!S_ISREG(status.st_mode)) refuse_pack(path, "it is not a file");
  std::array<char, kPackMagic.size()> magic{};
  if (!read_exactly(file.get(), magic) || !std::ranges::equal(magic, kPackMagic))
    refuse_pack(path, "it was not written by 'permuted warm --pack'");
  if (!is_trusted(status, geteuid())) {
    throw UntrustedPack(
        Code::kFailedPrecondition,
        fmt::format("the pack {} is not used, since it holds code: it must be yours or root's, and "
                    "nobody else may be able to write it (chmod go-w)",
                    in_quotes(path)));
  }
  std::optional<std::string> contents = read_whole(file.get(), kMaxPackBytes);
  if (!contents) refuse_pack(path, "it is over 1 GiB, or cannot be read");
  return *std::move(contents);
}

}  // namespace

std::string encode_pack(const internal::Pack& pack) {
  if (std::cmp_greater(pack.ByteSizeLong() + kPackHeaderBytes, kMaxPackBytes))
    fail(Code::kResourceExhausted, "the kernels take over 1 GiB, which is the most for a pack");
  const std::string payload = pack.SerializeAsString();
  return pack_header_for(payload, kPackVersions.back()) + payload;
}

internal::Pack read_pack(const std::string& path) {
  const std::string contents = contents_of_pack(path);
  if (contents.size() < kPackHeaderBytes) refuse_pack(path, "it is cut short");
  const std::string version = contents.substr(kPackMagic.size(), kPackVersions[0].size());
  if (std::ranges::count(kPackVersions, version) == 0)
    refuse_pack(path, "a later release of permuted wrote it, or it is damaged");
  const std::string_view payload = std::string_view(contents).substr(kPackHeaderBytes);
  internal::Pack pack;
  if (!contents.starts_with(pack_header_for(payload, version)) ||
      !pack.ParseFromArray(payload.data(), static_cast<int>(payload.size())))
    refuse_pack(path, "it is damaged or cut short, since its checksum is wrong");
  return pack;
}

}  // namespace permuted
