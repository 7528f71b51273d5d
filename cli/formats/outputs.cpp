#include "cli/formats/outputs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

// "-" stands for the descriptor.
std::optional<struct stat> status_of(const std::string& path, int descriptor) {
  struct stat status {};
  const int result = path == "-" ? fstat(descriptor, &status) : stat(path.c_str(), &status);
  return result == 0 ? std::optional(status) : std::nullopt;
}

bool are_one_file(const std::optional<struct stat>& first,
                  const std::optional<struct stat>& second) {
  return first && second && first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

// Writing through a link replaces its target, even one that does not exist yet.
fs::path final_target(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; fs::is_symlink(path); ++links) {
    if (links == kMaxLinks) throw std::system_error(ELOOP, std::generic_category());
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::weakly_canonical(fs::absolute(path));
}

void check_replacement(const std::string& path, const struct stat& status, FileKind kind) {
  if (status.st_size > 0 && !holds(path, kind)) {
    reject("{}: it is not {}, so it is not replaced; remove it, or name another output", path,
           name_of(kind));
  }
  if (access(path.c_str(), W_OK) != 0) throw std::system_error(errno, std::generic_category());
}

}  // namespace

bool is_standard_output(const std::string& path) {
  return are_one_file(status_of(path, STDOUT_FILENO), status_of("-", STDOUT_FILENO));
}

bool is_same_file(const std::string& first, const std::string& second) {
  return are_one_file(status_of(first, STDIN_FILENO), status_of(second, STDIN_FILENO));
}

std::span<char> Output::allocate(Int bytes) {
  if (!file_) {
    buffer_.resize(bytes);
    return buffer_;
  }
  // With the room reserved, a full disk is this error and not a signal in mid-copy.
  if (const int error = bytes == 0 ? 0 : posix_fallocate(file_->descriptor(), 0, bytes)) {
    fail(Code::kResourceExhausted, "{}: cannot reserve {} bytes: {}", path_, bytes,
         system_message(error));
  }
  return mapping_.emplace(file_->descriptor(), bytes, true).bytes();
}

void Output::write(std::string_view contents) {
  std::ranges::copy(contents, allocate(std::ssize(contents)).begin());
}

void Output::flush() {
  if (file_) {
    mapping_.reset();
    // Otherwise a power cut could leave the name on a file that never reached the disk.
    if (fdatasync(file_->descriptor()) == 0) return;
  } else {
    const Descriptor stream(is_standard_output(path_) ? dup(STDOUT_FILENO)
                                                      : open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream && write_all(stream.get(), buffer_)) return;
  }
  fail(Code::kInternal, "{}: {}", path_, system_message(errno));
}

void Outputs::add_folder(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return;
  new_folder_ = staging_ = fs::absolute(path);
  while (!fs::exists(fs::symlink_status(staging_, ignored))) staging_ = staging_.parent_path();
  if (!fs::is_directory(staging_, ignored))
    reject("{}: the folder cannot be made, since {} is a file", path, staging_.string());
}

Output& Outputs::add(const std::string& path, FileKind kind) {
  const std::optional<struct stat> status = status_of(path, STDOUT_FILENO);
  if (path.empty()) reject("the name of an output is empty");
  if ((status && S_ISDIR(status->st_mode)) || path.ends_with('/'))
    reject("{}: it is a directory, but the output must be a file", path);
  const bool is_stream = is_standard_output(path) || (status && !S_ISREG(status->st_mode));
  try {
    const fs::path target = is_standard_output(path) ? "-" : is_stream ? "" : final_target(path);
    check_claim(path, target);
    if (status && !is_stream) check_replacement(path, *status, kind);
    Output& output = outputs_.emplace_back();
    output.path_ = path;
    output.kind_ = kind;
    output.target_ = target;
    if (!is_stream) open_file(output);
    return output;
  } catch (const std::system_error& error) {
    reject("{}: it cannot be written: {}", path, error.code().message());
  }
}

Output& Outputs::add_if_named(const std::string& path, FileKind kind) {
  return path.empty() ? nowhere_ : add(path, kind);
}

void Outputs::check_claim(const std::string& path, const fs::path& target) const {
  if (target.empty()) return;
  if (std::ranges::count(outputs_, target, &Output::target_) > 0)
    reject("{}: it is named for two outputs", path);
  for (const Input& input : inputs_) {
    if (target != "-" && !input.why_kept.empty() && is_same_file(input.path, path))
      reject("{}: {}; name another output", path, input.why_kept);
  }
}

void Outputs::open_file(Output& output) {
  // A pack is code, which nobody else may be able to change.
  const mode_t allowed = output.kind_ == FileKind::kPack ? 0755 : 0777;
  InterruptGuard::without_interrupts([&] {
    output.file_.emplace(output.target_, mode_of_new_file() & allowed, staging_);
    guard_.remove_at_interrupt(output.file_->temporary());
  });
  output.replaced_ = Descriptor(open(output.target_.c_str(), O_PATH | O_CLOEXEC));
  struct stat old {};
  if (!output.replaced_ || fstat(output.replaced_.get(), &old) != 0) return;
  // The group's rights must not pass to another group.
  const int descriptor = output.file_->descriptor();
  const bool keeps_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                           fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(descriptor, old.st_mode & allowed & (keeps_group ? 0777 : 0707));
}

mode_t Outputs::mode_of_new_file() const {
  mode_t mode = 0666;
  for (const Input& input : inputs_) {
    const std::optional<struct stat> status = status_of(input.path, STDIN_FILENO);
    if (!status || !S_ISREG(status->st_mode) || (status->st_mode & S_IROTH) != 0) continue;
    const bool is_for_our_group = (status->st_mode & S_IRGRP) != 0 && status->st_gid == getegid();
    mode &= is_for_our_group ? 0660 : 0600;
  }
  return mode;
}

bool Outputs::use_standard_output() const {
  return std::ranges::count(outputs_, "-", &Output::target_) > 0;
}

void Outputs::commit() {
  for (Output& output : outputs_) output.flush();
  InterruptGuard::without_interrupts([this] { publish(); });
}

void Outputs::publish() {
  for (Output& output : outputs_) {
    if (output.file_) output.file_->stage();
  }
  if (!new_folder_.empty()) fs::create_directories(new_folder_);
  // Only a kill or a power cut can stop the renames. Without its description, which is added last,
  // a folder that is then half replaced cannot be misread.
  for (const Output& output : outputs_) {
    if (output.file_ && output.kind_ == FileKind::kQuantization) fs::remove(output.target_);
  }
  for (Output& output : outputs_) {
    if (output.file_) output.file_->commit();
  }
}

}  // namespace permuted
