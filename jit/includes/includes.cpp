#include "jit/includes/includes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "core/base/error.hpp"
#include "core/base/integers.hpp"
#include "core/base/text.hpp"
#include "posix/posix.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

constexpr Int kMaxFileBytes = 16 * kMiB;

struct Include {
  std::string name;
  bool is_quoted;
};

std::vector<Include> includes_in(std::string_view text) {
  constexpr std::string_view kBlanks = " \t";
  constexpr std::string_view kWord = "include";
  std::vector<Include> found;
  for (std::size_t at = text.find(kWord); at != std::string_view::npos;
       at = text.find(kWord, at + 1)) {
    const std::size_t hash =
        at == 0 ? std::string_view::npos : text.find_last_not_of(kBlanks, at - 1);
    const std::size_t open = text.find_first_not_of(kBlanks, at + kWord.size());
    if (hash == std::string_view::npos || text[hash] != '#' || open == std::string_view::npos)
      continue;
    const std::size_t close = text.find_first_of("\">\n", open + 1);
    if ((text[open] != '"' && text[open] != '<') || close == std::string_view::npos ||
        text[close] == '\n')
      continue;
    found.push_back({std::string(text.substr(open + 1, close - open - 1)), text[open] == '"'});
  }
  return found;
}

class Gatherer {
 public:
  Gatherer(const std::vector<std::string>& folders, Headers& headers)
      : folders_(folders), headers_(headers) {}

  void gather(std::string_view source, const fs::path& folder) {
    pending_.push_back({source, folder});
    for (const auto& [name, text] : headers_) pending_.push_back({text, {}});
    while (!pending_.empty()) {
      const File file = pending_.back();
      pending_.pop_back();
      for (const Include& include : includes_in(file.text)) follow(include, file.folder);
    }
  }

 private:
  struct File {
    std::string_view text;
    fs::path folder;  // Empty if it is not on disk.
  };

  [[nodiscard]] fs::path find(const Include& include, const fs::path& beside) const {
    std::error_code ignored;
    if (include.is_quoted && !beside.empty() && fs::is_regular_file(beside / include.name, ignored))
      return beside / include.name;
    for (const std::string& folder : folders_) {
      if (fs::path path = fs::path(folder) / include.name; fs::is_regular_file(path, ignored))
        return path;
    }
    return {};
  }

  // NVRTC knows a header only by the name in its #include, so one name may stand for only one
  // text. Identical files of that name in two folders are both followed, since what they include
  // may differ.
  void follow(const Include& include, const fs::path& beside) {
    const auto earlier = paths_.find(include.name);
    const bool is_given = earlier == paths_.end() && headers_.contains(include.name);
    if (is_given || include.name.starts_with('/') || include.name.starts_with("permuted/")) return;
    const fs::path path = find(include, beside).lexically_normal();
    if (path.empty() || !followed_.emplace(include.name, path).second) return;
    const std::string text = read_source_file(path);
    if (earlier != paths_.end() && text != headers_[include.name]) {
      reject("headers: {} means both {} and {}; include one of them by a longer path",
             in_quotes(include.name), in_quotes(earlier->second.string()),
             in_quotes(path.string()));
    }
    paths_.try_emplace(include.name, path);
    pending_.push_back({headers_.try_emplace(include.name, text).first->second,
                        path.has_parent_path() ? path.parent_path() : "."});
  }

  const std::vector<std::string>& folders_;
  Headers& headers_;
  std::map<std::string, fs::path> paths_;
  std::set<std::pair<std::string, fs::path>> followed_;
  std::vector<File> pending_;
};

}  // namespace

void gather_headers(std::string_view source, const std::string& own_folder,
                    const std::vector<std::string>& folders, Headers& headers) {
  Gatherer(folders, headers).gather(source, own_folder);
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
