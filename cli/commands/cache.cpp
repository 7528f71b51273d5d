// cache list, verify and clear. They work on the directory itself, and daemons may use it
// meanwhile.
#include <fmt/chrono.h>
#include <sys/stat.h>

#include "cli/commands/commands.hpp"
#include "cli/flags/configuration.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/text.hpp"
#include "client/transport/channel.hpp"
#include "client/transport/private_daemon.hpp"
#include "core/base/error.hpp"
#include "jit/cache/disk_store.hpp"

namespace permuted {
namespace {

namespace fs = std::filesystem;

struct Listed {
  EntryKind kind;
  DiskStore::File file;
  std::string fault;  // Empty for a sound one.
  bool is_damaged;
  std::string target;  // An architecture, or a GPU model.
  std::string description;
};

fs::path directory_of(const CacheOptions& options) {
  const std::string directory =
      options.directory.empty() ? configured_cache_directory() : options.directory;
  if (directory.empty()) reject("--cache-dir: name one, since there is no home directory");
  // The default one is made on first use, but a named one that is missing is a slip.
  if (!options.directory.empty() && !fs::is_directory(directory))
    reject("--cache-dir: {} is not a directory", in_quotes(directory));
  return fs::absolute(directory);
}

// Returns whether the payload is what its kind should hold.
bool describe(const std::string& payload, Listed& entry) {
  if (entry.kind == EntryKind::kKernel) {
    internal::Compiled compiled;
    if (!compiled.ParseFromString(payload)) return false;
    entry.target = compiled.arch();
    entry.description =
        fmt::format("{}, by NVRTC {}", in_quotes(compiled.label()), compiled.nvrtc_version());
    return true;
  }
  internal::TuningRecord record;
  if (!record.ParseFromString(payload)) return false;
  entry.target = record.gpu_model();
  entry.description =
      fmt::format("{}{} at {:.3f} of copy speed for {}", record.strategy(),
                  record.is_forced() ? " (forced)" : "", record.share(), record.problem_class());
  return true;
}

// Root may be looking after a service's cache. Only a directory's owner can fill it.
uid_t user_of(const fs::path& directory) {
  struct stat status {};
  return stat(directory.c_str(), &status) == 0 && status.st_uid != 0 ? status.st_uid : geteuid();
}

// Used last, first.
std::vector<Listed> list_entries(const fs::path& directory) {
  const uid_t user = user_of(directory);
  std::vector<Listed> entries;
  for (const EntryKind kind : {EntryKind::kKernel, EntryKind::kTuning}) {
    const DiskStore store(directory, kind, 0);
    for (const DiskStore::File& file : store.files()) {
      if (!Key::is_valid(file.path.filename().string())) continue;
      const DiskStore::Inspected found =
          store.inspect(Key::parse(file.path.filename().string()), user);
      if (!found.payload && found.fault.empty()) continue;
      Listed& entry = entries.emplace_back(Listed{kind, file, found.fault, found.is_damaged});
      if (found.payload && !describe(*found.payload, entry))
        entry = {kind, file, "it is malformed", true};
    }
  }
  std::ranges::sort(entries, std::greater(), [](const Listed& entry) { return entry.file.used; });
  return entries;
}

void print_entry(const CommonOptions& common, const Listed& entry) {
  const std::string key = entry.file.path.filename();
  const std::string_view kind = entry.kind == EntryKind::kKernel ? "kernel" : "tuning";
  const std::time_t used =
      std::chrono::system_clock::to_time_t(std::chrono::file_clock::to_sys(entry.file.used));
  if (common.json) {
    return fmt::print("{}\n", to_line({{"key", key},
                                       {"kind", kind},
                                       {"bytes", entry.file.bytes},
                                       {"used", fmt::format("{:%FT%TZ}", fmt::gmtime(used))},
                                       {"target", entry.target},
                                       {"description", entry.description},
                                       {"fault", entry.fault}}));
  }
  fmt::print("{} {} {:>9}  {:%F %R}  {}\n", key, kind, format_bytes(entry.file.bytes),
             fmt::localtime(used),
             entry.fault.empty() ? entry.target + ": " + entry.description : "BAD: " + entry.fault);
}

void remove_file(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  if (error)
    fail(Code::kFailedPrecondition, "cannot remove {}: {}", path.string(), error.message());
}

// It would go on serving the kernels from its memory. A new one starts when it is needed.
void stop_private_daemon_of(const fs::path& directory) {
  std::error_code ignored;
  if (!server_setting({}).empty() ||
      !fs::equivalent(directory, configured_cache_directory(), ignored))
    return;
  for (const Channel& daemon : Channel().running_daemons()) daemon.stop();
}

}  // namespace

void list_cache_command(const CommonOptions& common, const CacheOptions& options) {
  if (!options.pack.empty()) return list_pack(common, options.pack);
  const fs::path directory = directory_of(options);
  const std::vector<Listed> entries = list_entries(directory);
  Int bytes = 0;
  for (const Listed& entry : entries) {
    print_entry(common, entry);
    bytes += entry.file.bytes;
  }
  if (common.json) return;
  const auto kernels = std::ranges::count(entries, EntryKind::kKernel, &Listed::kind);
  fmt::print("{} holds {}. Kernels: {}. Tuning records: {}.\n", directory.string(),
             format_bytes(bytes), kernels, std::ssize(entries) - kernels);
}

void verify_cache_command(const CommonOptions& common, const CacheOptions& options) {
  if (!options.pack.empty()) return verify_pack(common, options.pack);
  const fs::path directory = directory_of(options);
  const std::vector<Listed> entries = list_entries(directory);
  Json bad = Json::array();
  std::size_t removed = 0;
  for (const Listed& entry : entries) {
    if (entry.fault.empty()) continue;
    if (options.removes_damaged && entry.is_damaged) {
      remove_file(entry.file.path);
      ++removed;
    }
    bad.push_back({{"path", entry.file.path}, {"fault", entry.fault}});
    if (!common.json) fmt::print("{}: {}\n", entry.file.path.string(), entry.fault);
  }
  const std::size_t sound = entries.size() - bad.size();
  fmt::print("{}\n", common.json ? to_line({{"sound", sound}, {"bad", bad}, {"removed", removed}})
                                 : fmt::format("Sound entries in {}: {}. Bad: {}. Removed: {}.",
                                               directory.string(), sound, bad.size(), removed));
  const std::string distrust =
      fs::exists(directory) ? why_untrusted(directory, user_of(directory)) : "";
  if (!distrust.empty()) fail(Code::kFailedPrecondition, "no daemon will use it: {}", distrust);
  if (bad.size() > removed)
    fail(Code::kFailedPrecondition, "a bad entry is never used; --remove deletes damaged ones");
}

void clear_cache_command(const CommonOptions& common, const CacheOptions& options) {
  const fs::path directory = directory_of(options);
  stop_private_daemon_of(directory);
  const auto clear = [&directory](EntryKind kind) {
    const std::vector<DiskStore::File> files = DiskStore(directory, kind, 0).files();
    for (const DiskStore::File& file : files) remove_file(file.path);
    return files.size();
  };
  const std::size_t kernels = clear(EntryKind::kKernel);
  const std::size_t records = options.clears_tuning ? clear(EntryKind::kTuning) : 0;
  if (common.json)
    return fmt::print("{}\n", to_line({{"kernels", kernels}, {"tuning_records", records}}));
  fmt::print("Kernels removed from {}: {}. Tuning records{}\n", directory.string(), kernels,
             options.clears_tuning ? fmt::format(": {}.", records)
                                   : " are kept; --tuning removes them too.");
}

}  // namespace permuted
