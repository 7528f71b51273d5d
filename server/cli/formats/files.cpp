#include "server/cli/formats/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.hpp"

namespace permuted {

namespace {

// Also through a link whose target does not exist yet.
std::filesystem::path final_target(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; std::filesystem::is_symlink(path); ++links) {
    if (links == kMaxLinks) throw std::system_error(ELOOP, std::generic_category());
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

}  // namespace

bool is_standard_output(const std::string& path) {
  struct stat named {};
  struct stat standard {};
  return path == "-" || (stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
                         named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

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
    identity_ = {status.st_dev, status.st_ino};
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

bool InputFile::is_at(const std::string& path) const {
  struct stat status {};
  return !is_standard_output(path) && stat(path.c_str(), &status) == 0 &&
         identity_ == std::pair(status.st_dev, status.st_ino);
}

OutputFile::OutputFile(const std::string& path, Int bytes) : path_(path) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode))
    reject("{}: it is a directory, but the output must be a file", path);
  if (is_standard_output(path) || (exists && !S_ISREG(status.st_mode))) {
    buffer_.resize(bytes);
    return;
  }
  try {
    // Following a link replaces its target, as writing through it would.
    file_.emplace(final_target(path), 0666);
  } catch (const std::system_error& error) {
    reject("{}: it cannot be written: {}", path, error.code().message());
  }
  if (exists) fchmod(file_->descriptor(), status.st_mode & 0777);
  // With the room reserved, a full disk is this error and not a signal in mid-copy.
  if (const int error = bytes == 0 ? 0 : posix_fallocate(file_->descriptor(), 0, bytes)) {
    fail(Code::kResourceExhausted, "{}: cannot reserve {} bytes: {}", path, bytes,
         system_message(error));
  }
  mapping_.emplace(file_->descriptor(), bytes, true);
}

void OutputFile::commit() {
  if (file_) {
    mapping_.reset();
    // Otherwise a power cut could leave the name on a file that never reached the disk.
    if (fdatasync(file_->descriptor()) != 0)
      fail(Code::kInternal, "{}: {}", path_, system_message(errno));
    return file_->commit();
  }
  const Descriptor stream(is_standard_output(path_) ? dup(STDOUT_FILENO)
                                                    : open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  if (!stream || !write_all(stream.get(), buffer_))
    fail(Code::kInternal, "{}: {}", path_, system_message(errno));
}

void write_output(const std::string& path, std::string_view contents) {
  OutputFile file(path, std::ssize(contents));
  std::ranges::copy(contents, file.contents().begin());
  file.commit();
}

}  // namespace permuted
