#include "bench/calibrate/trial.hpp"

#include <google/protobuf/util/json_util.h>

#include "cli/formats/output.hpp"
#include "core/base/error.hpp"
#include "jit/planner/planner.hpp"
#include "jit/requests.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

Json to_json(const TileSide& side) {
  return {to_array(side.whole), to_array(side.window.axes), side.window.size, side.window.step};
}

TileSide side_from(const Json& side) {
  const auto axes = [](const std::vector<int>& list) {
    return PerAxis<int>(list.begin(), list.end());
  };
  return {axes(side[0]), {axes(side[1]), side[2], side[3]}};
}

Json to_json(const Choice& choice) {
  return {choice.strategy->name(),
          choice.threads,
          to_json(choice.source),
          to_json(choice.destination),
          choice.shares_window,
          choice.boundary_bytes,
          choice.order,
          choice.group,
          choice.prefetches,
          to_array(choice.box),
          choice.tiles_per_block,
          choice.store_bytes,
          choice.holds_fetches};
}

Choice choice_from(const Json& choice) {
  const std::vector<Int> box = choice[9];
  return {parse_strategy(choice[0].get<std::string>()),
          choice[1],
          side_from(choice[2]),
          side_from(choice[3]),
          choice[4],
          choice[5],
          choice[6],
          choice[7],
          choice[8],
          {box.begin(), box.end()},
          choice[10],
          choice[11],
          choice[12]};
}

Json to_json(const Permutation& permutation) {
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(to_wire(permutation), &text);
  return Json::parse(text);
}

Permutation permutation_from(const Json& problem) {
  v1::Problem message;
  if (!google::protobuf::util::JsonStringToMessage(problem.dump(), &message).ok())
    reject("{} is no problem", problem.dump());
  return from_wire(message);
}

}  // namespace

ProblemClass Trial::planned_class() const {
  return spec_for(canonicalize(lower(permutation)), tier, false).planned_class();
}

std::string line_of(const Trial& trial) {
  Json timings = Json::array();
  for (const auto& [choice, nanoseconds] : trial.timings)
    timings.push_back({to_json(choice), nanoseconds});
  const Card& card = trial.architecture.card;
  return to_line({{"name", trial.name},
                  {"suite", trial.suite},
                  {"problem", to_json(trial.permutation)},
                  {"tier", name_of(trial.tier)},
                  {"arch", trial.architecture.name},
                  {"card",
                   {card.sm_count, card.clock_khz, card.memory_megabytes_per_second,
                    card.shared_bytes_per_sm}},
                  {"copy_nanoseconds", trial.copy_nanoseconds},
                  {"nanoseconds", timings}});
}

Trial parse_trial(const std::string& line) {
  const Json record = Json::parse(line);
  const Json& card = record["card"];
  Trial trial{.name = record["name"],
              .suite = record["suite"],
              .permutation = permutation_from(record["problem"]),
              .tier = parse_tier(record["tier"].get<std::string>()),
              .architecture = with_card(parse_architecture(record["arch"].get<std::string>()),
                                        {card[0], card[1], card[2], card[3]}),
              .copy_nanoseconds = record["copy_nanoseconds"]};
  const ProblemClass problem_class = trial.planned_class();
  for (const Json& timing : record["nanoseconds"]) {
    const Choice choice = choice_from(timing[0]);
    if (is_listed(problem_class, trial.architecture, choice))
      trial.timings.push_back({choice, timing[1]});
  }
  return trial;
}

}  // namespace permuted
