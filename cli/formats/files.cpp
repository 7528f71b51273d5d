#include "cli/formats/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.hpp"

namespace permuted {

Mapping::Mapping(int descriptor, std::size_t bytes, bool is_writable) {
  if (bytes == 0) return;
  void* address =
      mmap(nullptr, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED)
    fail(Code::kResourceExhausted, "cannot map {} bytes of a file: {}", bytes,
         system_message(errno));
  bytes_ = {static_cast<char*>(address), bytes};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

InputFile::InputFile(const std::string& path) {
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) reject("{}: {}", path, system_message(errno));
  if (S_ISREG(status.st_mode)) {
    const std::span<char> bytes = mapping_.emplace(file.get(), status.st_size, false).bytes();
    skipped_bytes_ = std::clamp<Int>(lseek(file.get(), 0, SEEK_CUR), 0, status.st_size);
    contents_ = {bytes.data() + skipped_bytes_, bytes.size() - skipped_bytes_};
    // The elements must be aligned, as they are at the start of a mapping.
    if (skipped_bytes_ % alignof(std::max_align_t) != 0) contents_ = buffer_ = contents_;
    return;
  }
  std::string piece(kMiB, '\0');
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()))) {
    if (count < 0) reject("{}: {}", path, system_message(errno));
    buffer_.append(piece, 0, count);
  }
  contents_ = buffer_;
}

}  // namespace permuted
