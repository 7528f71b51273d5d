#include "server/kernels/tuning_store.hpp"

#include "server/base/log.hpp"

namespace permuted {
namespace {

using Record = internal::TuningRecord;

// Records are tiny and took GPU time to make, so the limit is only against runaway use.
constexpr Int kMaxBytes = kGiB;

std::optional<Record> parse(const std::optional<std::string>& payload) {
  Record record;
  return payload && record.ParseFromString(*payload) ? std::optional(record) : std::nullopt;
}

bool is_later(const std::optional<Record>& a, const std::optional<Record>& b) {
  return a && (!b || a->tuned_at() > b->tuned_at());
}

}  // namespace

TuningStore::TuningStore(asio::thread_pool& disk_threads, RemoteStore& remote,
                         const std::filesystem::path& cache_directory)
    : disk_threads_(disk_threads),
      remote_(remote),
      disk_(cache_directory, EntryKind::kTuning, kMaxBytes, log_warning) {}

Task<std::optional<Winner>> TuningStore::find(const KernelSpec& spec, const Target& target) {
  const std::vector<TuningLookup> lookups = tuning_lookups(spec, target);
  for (const TuningLookup& lookup : lookups) {
    const std::optional<Record> record = co_await find_by_key(lookup.key);
    if (!record) continue;
    if (std::optional<Winner> winner = lookup.winner_in(*record)) co_return winner;
  }
  co_return std::nullopt;
}

Task<std::optional<Record>> TuningStore::find_by_key(const Key& key) {
  const RemoteStore::Read shared = co_await remote_.read(EntryKind::kTuning, key);
  const std::optional<std::string> local = co_await read_local(key);
  const std::optional<Record> theirs = parse(shared.payload);
  const std::optional<Record> ours = parse(local);
  // A remote record that only a later version can use does not displace ours.
  if (is_later(theirs, ours) && choice_in(*theirs)) {
    co_await write_local(key, *shared.payload);
    co_return theirs;
  }
  if (shared.was_answered && is_later(ours, theirs))
    co_await remote_.write(EntryKind::kTuning, key, *local);
  co_return ours;
}

Task<bool> TuningStore::store(const ProblemClass& problem_class, const Target& target,
                              const Choice& choice, double share, bool is_for_class_tier) {
  const Key key = tuning_key(problem_class, target.gpu_model, target.strategy);
  Record record = make_tuning_record(problem_class, target.gpu_model, choice, share);
  record.set_is_for_class_tier(is_for_class_tier);
  record.set_is_forced(target.strategy != nullptr);
  const std::string payload = record.SerializeAsString();
  const bool is_on_disk = co_await write_local(key, payload);
  const bool is_shared = co_await remote_.write(EntryKind::kTuning, key, payload);
  co_return is_on_disk || is_shared;
}

Task<std::optional<std::string>> TuningStore::read_local(const Key& key) {
  if (const auto found = unsaved_.find(key.text()); found != unsaved_.end())
    co_return found->second;
  const auto read = [&] { return disk_.read(key); };
  co_return co_await offload(disk_threads_, read);
}

Task<bool> TuningStore::write_local(const Key& key, const std::string& payload) {
  const auto write = [&] {
    const bool is_written = disk_.write(key, payload);
    disk_.trim();
    return is_written;
  };
  const bool is_written = co_await offload(disk_threads_, write);
  unsaved_.erase(key.text());
  if (!is_written) unsaved_[key.text()] = payload;
  co_return is_written;
}

}  // namespace permuted
