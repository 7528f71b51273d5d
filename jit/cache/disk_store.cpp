#include "jit/cache/disk_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.hpp"
#include "posix/atomic_file.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

constexpr Int kMaxPayloadBytes = 256 * kMiB;
constexpr Int kMaxEntryBytes = kMaxPayloadBytes + kKiB;
constexpr Int kBlockBytes = 4 * kKiB;
constexpr std::string_view kLockName = "lock";
constexpr mode_t kFolderMode = 0755;

// The user may have named a directory that holds other things too. Those are not ours to remove.
bool is_ours(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with(AtomicFile::kTemporaryPrefix) ||
         (Key::is_valid(name) && path.parent_path().filename() == name.substr(0, 2));
}

}  // namespace

bool is_trusted(const struct stat& status, uid_t user) {
  return (status.st_uid == user || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string prepare_cache_directory(const fs::path& directory) {
  if (directory.empty()) return "there is no home directory; set PERMUTED_CACHE_DIR";
  std::error_code ignored;
  fs::create_directories(directory.parent_path(), ignored);
  if (mkdir(directory.c_str(), kFolderMode) != 0 && errno != EEXIST)
    return fmt::format("cannot make {}: {}", directory.string(), system_message(errno));
  return why_untrusted(directory, geteuid());
}

std::string why_untrusted(const fs::path& directory, uid_t user) {
  struct stat status {};
  if (stat(directory.c_str(), &status) != 0)
    return fmt::format("cannot use {}: {}", directory.string(), system_message(errno));
  if (S_ISDIR(status.st_mode) && is_trusted(status, user)) return "";
  return fmt::format(
      "{} must be a directory of yours or root's that nobody else can write (chmod go-w)",
      directory.string());
}

DiskStore::DiskStore(const fs::path& cache_directory, EntryKind kind, Int max_bytes, Warn warn)
    : directory_(cache_directory.empty() ? cache_directory : cache_directory / folder_name(kind)),
      max_bytes_(max_bytes),
      warn_(std::move(warn)) {}

fs::path DiskStore::path_of(const Key& key) const {
  return directory_ / key.text().substr(0, 2) / key.text();
}

// The cache may have been deleted since the daemon started.
bool DiskStore::make_folder(const fs::path& folder) const {
  return std::ranges::all_of(std::array{directory_.parent_path(), directory_, folder},
                             [](const fs::path& path) {
                               return mkdir(path.c_str(), kFolderMode) == 0 || errno == EEXIST;
                             });
}

DiskStore::Inspected DiskStore::inspect(const Key& key, uid_t user) const {
  if (directory_.empty()) return {};
  const Descriptor file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return {};
  if (!file || fstat(file.get(), &status) != 0)
    return {.fault = "it cannot be read: " + system_message(errno)};
  if (!is_trusted(status, user)) return {.fault = "it is another user's, or others can write it"};
  const std::optional<std::string> entry = read_whole(file.get(), kMaxEntryBytes);
  if (!entry) return {.fault = "it cannot be read"};
  if (is_of_later_format(*entry)) return {.fault = "it is of a later format"};
  std::optional<std::string> payload = decode_entry(key, *entry);
  if (!payload) return {.fault = "it is damaged", .is_damaged = true};
  return {.payload = std::move(payload)};
}

std::optional<std::string> DiskStore::read(const Key& key) {
  Inspected entry = inspect(key);
  if (entry.payload) note_use(key);
  if (!entry.fault.empty() && rejected_++ == 0 && warn_) {
    warn_(fmt::format("ignoring {}, since {}; 'permuted cache verify' lists all such entries",
                      path_of(key).string(), entry.fault));
  }
  return std::move(entry.payload);
}

// Files that vanish meanwhile are passed over.
std::vector<DiskStore::File> DiskStore::files() const {
  std::vector<File> files;
  std::error_code error;
  for (fs::recursive_directory_iterator at(directory_, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code gone;
    if (at.depth() != 1 || !is_ours(at->path()) || !at->is_regular_file(gone)) continue;
    const auto bytes = static_cast<Int>(at->file_size(gone));
    if (!gone) files.push_back({at->path(), at->last_write_time(gone), bytes});
  }
  if (error && error != std::errc::no_such_file_or_directory)
    throw fs::filesystem_error("cannot list the cache", directory_, error);
  return files;
}

bool DiskStore::write(const Key& key, std::string_view payload, bool is_private) {
  if (directory_.empty() || std::ssize(payload) >= kMaxPayloadBytes) return false;
  const fs::path path = path_of(key);
  const std::string entry = encode_entry(key, payload);
  try {
    if (!make_folder(path.parent_path()))
      throw std::system_error(errno, std::generic_category(), path.parent_path());
    // There is no fsync: an entry that a power cut tears fails its checksum.
    AtomicFile file(path, is_private ? 0600 : 0644);
    file.write(entry);
    file.commit();
  } catch (const std::system_error& error) {
    note_fault(error.what());
    return false;
  }
  note_fault("");
  bytes_until_trim_ -= footprint(std::ssize(payload));
  return true;
}

bool DiskStore::keep(const Key& key, std::string_view payload, bool is_private) {
  if (!inspect(key).payload) return write(key, payload, is_private);
  note_use(key);
  return true;
}

Int DiskStore::footprint(Int payload_bytes) {
  return round_up(kEntryHeaderBytes + payload_bytes, kBlockBytes);
}

// Listing the store is slow, so it is done only when this daemon's writes have used up the free
// space. Other daemons' writes are not counted, so it is also done each time that this daemon has
// written a sixteenth of the limit.
void DiskStore::trim() {
  if (bytes_until_trim_ >= 0) return;
  const std::lock_guard lock(trimming_);
  const Int before = bytes_until_trim_;
  if (before >= 0) return;
  std::vector<File> stored;
  try {
    stored = files();
  } catch (const fs::filesystem_error& error) {
    note_fault(error.what());
  }
  Int bytes = 0;
  for (const File& file : stored) bytes += round_up(file.bytes, kBlockBytes);
  if (bytes > max_bytes_) {
    std::ranges::sort(stored, {}, &File::used);
    for (auto file = stored.begin(); bytes > kept_of(max_bytes_); ++file) {
      unlink(file->path.c_str());
      bytes -= round_up(file->bytes, kBlockBytes);
    }
  }
  bytes_until_trim_ += std::min(max_bytes_ - bytes, max_bytes_ / 16) - before;
}

// All keys share one file, and each locks a byte of its own. So no lock file is ever left to
// remove.
std::optional<Descriptor> DiskStore::try_claim(const Key& key) {
  if (directory_.empty() || !make_folder(directory_)) return Descriptor();
  Descriptor file(open((directory_ / kLockName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock range {
    .l_type = F_WRLCK, .l_whence = SEEK_SET,
    .l_start = std::stoll(key.text().substr(0, 15), nullptr, 16), .l_len = 1, .l_pid = 0
  };
  if (file && fcntl(file.get(), F_OFD_SETLK, &range) != 0 && (errno == EAGAIN || errno == EACCES))
    return std::nullopt;
  return file;
}

void DiskStore::note_use(const Key& key) const {
  utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

void DiskStore::note_fault(const std::string& what) {
  const std::lock_guard lock(fault_mutex_);
  if (std::exchange(fault_, what).empty() && !what.empty() && warn_)
    warn_("the disk cache cannot store entries: " + what);
}

std::string DiskStore::fault() const {
  const std::lock_guard lock(fault_mutex_);
  return fault_;
}

}  // namespace permuted
