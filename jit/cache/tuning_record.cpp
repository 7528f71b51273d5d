#include "jit/cache/tuning_record.hpp"

#include <chrono>

#include "jit/planner/strategy.hpp"
#include "proto/wire/lists.hpp"

namespace permuted {
namespace {

using Record = internal::TuningRecord;

void save(const TileSide& side, Record::TileSide& record) {
  assign(record.mutable_whole_axes(), side.whole);
  assign(record.mutable_window_axes(), side.window.axes);
  record.set_window_size(side.window.size);
  record.set_window_step(side.window.step);
}

TileSide load(const Record::TileSide& record) {
  return {.whole = {record.whole_axes().begin(), record.whole_axes().end()},
          .window = {.axes = {record.window_axes().begin(), record.window_axes().end()},
                     .size = record.window_size(),
                     .step = record.window_step()}};
}

}  // namespace

Key tuning_key(const ProblemClass& problem_class, const std::string& gpu_model,
               const Strategy* forced) {
  const std::string class_text = tuning_text(problem_class);
  std::vector<std::string_view> fields{"tuning", class_text, gpu_model};
  if (forced != nullptr) fields.push_back(forced->name());
  return Key(hash_fields(fields));
}

Record make_tuning_record(const ProblemClass& problem_class, const std::string& gpu_model,
                          const Choice& choice, double share) {
  Record record;
  record.set_problem_class(tuning_text(problem_class));
  record.set_gpu_model(gpu_model);
  record.set_share(share);
  record.set_strategy(std::string(choice.strategy->name()));
  record.set_threads(choice.threads);
  save(choice.source, *record.mutable_source());
  save(choice.destination, *record.mutable_destination());
  record.set_shares_window(choice.shares_window);
  record.set_boundary_bytes(choice.boundary_bytes);
  record.set_order(static_cast<int>(choice.order));
  record.set_group(choice.group);
  record.set_prefetches(choice.prefetches);
  assign(record.mutable_box(), choice.box);
  record.set_tiles_per_block(choice.tiles_per_block);
  record.set_store_bytes(choice.store_bytes);
  record.set_holds_fetches(choice.holds_fetches);
  record.set_tuned_at(std::chrono::system_clock::now().time_since_epoch() /
                      std::chrono::milliseconds(1));
  return record;
}

std::optional<Choice> choice_in(const Record& record) {
  const Strategy* strategy = find_strategy(record.strategy());
  const bool is_known = strategy != nullptr && record.order() >= 0 &&
                        record.order() <= static_cast<int>(Order::kBalanced) &&
                        Record::GetReflection()->GetUnknownFields(record).empty();
  if (!is_known) return std::nullopt;
  return Choice{.strategy = strategy,
                .threads = record.threads(),
                .source = load(record.source()),
                .destination = load(record.destination()),
                .shares_window = record.shares_window(),
                .boundary_bytes = record.boundary_bytes(),
                .order = static_cast<Order>(record.order()),
                .group = record.group(),
                .prefetches = record.prefetches(),
                .box = {record.box().begin(), record.box().end()},
                .tiles_per_block = record.tiles_per_block(),
                .store_bytes = record.store_bytes(),
                .holds_fetches = record.holds_fetches()};
}

}  // namespace permuted
