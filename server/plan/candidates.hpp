// Lists the Choices that are right for a Class. Which is fastest is for the cost model to say.
#pragma once

#include <functional>

#include "core/architecture.hpp"
#include "server/plan/choice.hpp"

namespace permuted {

// The one Choice::group above 1 that tuning tries.
constexpr Int kTunedGroup = 16;

using ChoiceSink = std::function<void(const Choice&)>;

// The rule by which a strategy cannot serve this Class, if there is one.
std::optional<std::string> why_not(Strategy strategy, const ProblemClass& facts,
                                   const Architecture& architecture);

// For a strategy that can serve. Lists at least one Choice, all in the default order.
void list_choices(Strategy strategy, const ProblemClass& facts, const ChoiceSink& sink);

// Whether a Choice from elsewhere, such as a tuning record, is one that is right for the Class.
bool is_listed(const ProblemClass& facts, const Architecture& architecture, const Choice& choice);

// The block sizes worth trying for a listed Choice.
PerAxis<Int> thread_counts(const ProblemClass& facts, const Choice& choice);

// How many elements the generic kernel packs into one store.
Int elements_per_store(const ProblemClass& facts);

// In place: the elements that one block must hold together.
Int group_elements(const ProblemClass& facts);

}  // namespace permuted
