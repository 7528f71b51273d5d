#include "posix/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <random>

namespace permuted {

AtomicFile::AtomicFile(const std::filesystem::path& path, mode_t mode,
                       std::filesystem::path staging)
    : path_(std::filesystem::absolute(path)) {
  if (staging.empty()) staging = path_.parent_path();
  std::random_device random;
  temporary_ = staging / fmt::format("{}{:08x}{:08x}.tmp", kTemporaryPrefix, random(), random());
  file_ = Descriptor(open(staging.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (file_) return;
  file_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
  if (!file_) throw_errno();
  has_temporary_ = true;
}

AtomicFile::~AtomicFile() {
  if (has_temporary_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) throw_errno();
}

// A link cannot replace a file, so the file gets a temporary name first.
void AtomicFile::stage() {
  if (has_temporary_) return;
  const std::string self = fmt::format("/proc/self/fd/{}", file_.get());
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    throw_errno();
  has_temporary_ = true;
}

void AtomicFile::commit() {
  stage();
  if (rename(temporary_.c_str(), path_.c_str()) != 0) throw_errno();
  has_temporary_ = false;
}

void AtomicFile::throw_errno() const {
  throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
}

}  // namespace permuted
