#include <fmt/format.h>

#include "core/base/error.hpp"
#include "jit/planner/strategy.hpp"

namespace permuted {

namespace strategies {

// Each strategy's source file instantiates this, by way of instance.hpp.
template <class Kind>
const Strategy* instance_of();

// One line for each strategy. The line also declares the strategy's class, whose definition stays
// in its own folder.
constexpr std::array kRegistered{
    instance_of<class Tiled>, instance_of<class Direct>, instance_of<class Generic>,
    instance_of<class Tma>,   instance_of<class Turn>,   instance_of<class Nibbles>,
};

}  // namespace strategies

std::span<const Strategy* const> all_strategies() {
  static const auto kInstances =
      std::apply([](auto... make) { return std::array{make()...}; }, strategies::kRegistered);
  return kInstances;
}

const Strategy* find_strategy(std::string_view name) {
  const auto found = std::ranges::find(all_strategies(), name, &Strategy::name);
  return found == all_strategies().end() ? nullptr : *found;
}

const Strategy* parse_strategy(std::string_view text) {
  if (text.empty() || text == "auto") return nullptr;
  const Strategy* strategy = find_strategy(text);
  if (strategy == nullptr)
    reject("strategy: {} is not one of {}", in_quotes(text), strategy_names());
  return strategy;
}

std::string strategy_names() {
  std::string names = "auto";
  for (const Strategy* strategy : all_strategies()) names += fmt::format(", {}", strategy->name());
  return names;
}

}  // namespace permuted
