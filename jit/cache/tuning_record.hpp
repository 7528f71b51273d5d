// A winner of Tune as it is stored. It holds the Choice and not its cubin, so it stays useful when
// templates or NVRTC change.
#pragma once

#include "jit/cache/key.hpp"
#include "jit/planner/choice.hpp"

namespace permuted {

// The key under which a record is stored. It depends on the Class's text, so a change to that text
// orphans the stored records. The winner among one `forced` strategy has a key of its own.
Key tuning_key(const ProblemClass& problem_class, const std::string& gpu_model,
               const Strategy* forced = nullptr);

// The record is stamped with the current time.
internal::TuningRecord make_tuning_record(const ProblemClass& problem_class,
                                          const std::string& gpu_model, const Choice& choice,
                                          double share);

// Returns nothing if a later version wrote the record with something that this version does
// not know.
std::optional<Choice> choice_in(const internal::TuningRecord& record);

}  // namespace permuted
