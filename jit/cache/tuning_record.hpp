// A winner of Tune as it is stored. It holds the Choice and not its cubin, so it stays useful when
// templates or NVRTC change.
#pragma once

#include "jit/cache/key.hpp"
#include "jit/planner/choice.hpp"

namespace permuted {

// Stored records are found by it, so it depends on how a Class is spelled.
Key tuning_key(const ProblemClass& problem_class, const std::string& gpu_model);

// It is dated now.
internal::TuningRecord make_tuning_record(const ProblemClass& problem_class,
                                          const std::string& gpu_model, const Choice& choice,
                                          double share);

// Nothing if a later version wrote it with something that this one does not know.
std::optional<Choice> choice_in(const internal::TuningRecord& record);

}  // namespace permuted
