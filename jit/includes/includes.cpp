#include "jit/includes/includes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <set>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "core/base/text.hpp"
#include "jit/includes/directives.hpp"
#include "posix/posix.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

constexpr Int kMaxFileBytes = 16 * kMiB;

class Gatherer {
 public:
  Gatherer(const SearchPath& search, Headers& headers) : search_(search), headers_(headers) {}

  void gather(std::string& source) {
    files_.push_back({&source, search_.own_folder});
    for (auto& [name, text] : headers_) files_.push_back({&text, {}});
    for (const auto& [name, value] : search_.defines)
      macros_.read_definitions(fmt::format("#define {} {}", name, value));
    for (std::size_t scanned = 0; scanned < files_.size();) {
      while (scanned < files_.size()) scan(files_[scanned++]);
      follow_computed();
    }
  }

 private:
  struct File {
    std::string* text;
    fs::path folder;  // Empty if it is not on disk.
  };

  void check_time() const {
    if (std::chrono::steady_clock::now() > search_.deadline)
      fail(Code::kDeadlineExceeded,
           "source: gathering its headers took too long (--compile-timeout)");
  }

  void scan(const File& file) {
    bytes_ += std::ssize(*file.text);
    if (bytes_ > kMaxSourceBytes)
      fail(Code::kResourceExhausted, "source: with its headers it is over the limit of {} MiB",
           kMaxSourceBytes / kMiB);
    const Includes includes = includes_in(*file.text);
    for (const std::string& text : includes.computed) computed_.emplace(text, file.folder);
    std::string rewritten;
    std::size_t copied = 0;
    for (const HeaderName& header : includes.named) {
      const std::string name = follow(header, file.folder);
      if (name == header.name || header.position < copied) continue;
      rewritten.append(*file.text, copied, header.position - copied).append(name);
      copied = header.position + header.name.size();
    }
    if (copied > 0) *file.text = rewritten.append(*file.text, copied);
  }

  // Any file may define the macros, so this is done again whenever there are new files.
  void follow_computed() {
    if (computed_.empty()) return;
    for (; files_with_macros_read_ < files_.size(); ++files_with_macros_read_)
      macros_.read_definitions(*files_[files_with_macros_read_].text);
    for (const auto& [text, folder] : computed_) {
      check_time();
      for (const HeaderName& header : macros_.headers_named_by(text)) {
        if (follow(header, folder) == header.name) continue;
        reject(
            "headers: {} means two files, and a macro includes one; use a longer path for either",
            in_quotes(header.name));
      }
    }
  }

  [[nodiscard]] fs::path find(const HeaderName& header, const fs::path& beside) const {
    std::error_code ignored;
    if (header.is_quoted && !beside.empty() && fs::is_regular_file(beside / header.name, ignored))
      return beside / header.name;
    for (const std::string& folder : search_.folders) {
      if (fs::path path = fs::path(folder) / header.name; fs::is_regular_file(path, ignored))
        return path;
    }
    return {};
  }

  // Returns the name by which the #include reaches its file.
  std::string follow(const HeaderName& header, const fs::path& beside) {
    check_time();
    const std::string& name = header.name;
    const bool is_given = headers_.contains(name) && !file_by_name_.contains(name);
    if (is_given || name.starts_with('/') || name.starts_with("permuted/")) return name;
    if (const auto found = search_.built_in.find(name); found != search_.built_in.end()) {
      files_.push_back({&headers_.insert(*found).first->second, {}});
      return name;
    }
    const fs::path path = find(header, beside);
    if (path.empty()) return name;
    const fs::path file = fs::canonical(path);
    for (int number = 1;; ++number) {
      std::string free = number == 1 ? name : fmt::format("{}.{}", name, number);
      if (const auto taken = file_by_name_.find(free);
          taken != file_by_name_.end() && taken->second == file)
        return free;
      if (headers_.contains(free)) continue;
      add(free, file, path.has_parent_path() ? path.parent_path() : ".");
      return free;
    }
  }

  void add(const std::string& name, const fs::path& file, const fs::path& folder) {
    file_by_name_[name] = file;
    const auto [first, is_new] = first_name_by_file_.try_emplace(file, name);
    std::string& text = headers_[name];
    text = is_new ? read_source_file(file) : fmt::format("#include <{}>\n", first->second);
    if (is_new) files_.push_back({&text, folder});
    if (is_new && search_.on_read) search_.on_read(file);
  }

  const SearchPath& search_;
  Headers& headers_;
  std::deque<File> files_;
  std::map<std::string, fs::path> file_by_name_;
  std::map<fs::path, std::string> first_name_by_file_;
  std::set<std::pair<std::string, fs::path>> computed_;  // Each with the folder of its file.
  Macros macros_;
  std::size_t files_with_macros_read_ = 0;
  Int bytes_ = 0;
};

}  // namespace

void gather_headers(std::string& source, const SearchPath& search, Headers& headers) {
  Gatherer(search, headers).gather(source);
}

std::string read_source_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) reject("{}: {}", in_quotes(path), system_message(errno));
  std::string bytes;
  std::array<char, 64 * kKiB> buffer;
  for (ssize_t count = 0; (count = read(file.get(), buffer.data(), buffer.size())) != 0;) {
    if (count < 0 && errno != EINTR) reject("{}: {}", in_quotes(path), system_message(errno));
    if (count > 0) bytes.append(buffer.data(), count);
    if (std::ssize(bytes) > kMaxFileBytes)
      reject("{}: it is over the limit of 16 MiB", in_quotes(path));
  }
  if (bytes.find('\0') != std::string::npos)
    reject("{}: it holds zero bytes, so it is binary or UTF-16; save it as UTF-8", in_quotes(path));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return as_utf8(std::string_view(bytes).substr(
      bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

}  // namespace permuted
