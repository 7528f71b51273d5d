#include "client/api/explanation.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"

namespace permuted {

std::string to_text(const v1::ExplainResponse& response) {
  std::string text =
      field_line("result", fmt::format("({})", fmt::join(response.result_shape(), ", "))) +
      field_line("canonical", response.canonical()) + field_line("class", response.problem_class());
  if (response.predicted_share() > 0) {
    text += field_line(
        "strategy", fmt::format("{} for {}{}, predicted {:.3f} of copy speed", response.strategy(),
                                response.arch(), response.tuned() ? " (tuned)" : "",
                                response.predicted_share()));
  }
  for (int i = 0; i < response.plan_size(); ++i)
    text += field_line(i == 0 ? "plan" : "", response.plan(i));
  for (const auto& other : response.alternatives())
    text += field_line("lost", other.strategy() + ": " + other.reason());
  for (const std::string& tier : response.tiers()) text += field_line("tier", tier);
  return text;
}

}  // namespace permuted
