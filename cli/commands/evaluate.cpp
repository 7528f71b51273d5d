#include <fmt/format.h>

#include "cli/commands/execution.hpp"
#include "cli/commands/progress.hpp"
#include "core/base/error.hpp"
#include "core/lower/evaluation.hpp"

namespace permuted {

void evaluate_command(const CommonOptions& common, const EvaluateOptions& options) {
  check_npy_name(options.output);
  Evaluation evaluation = options.evaluation;
  const GivenInputs inputs(options.inputs, evaluation);
  Execution job{evaluation, Work(evaluation), addresses_of(nullptr, inputs.arrays())};
  for_each_array(evaluation, [&](OperandId id, const Evaluation::Input& input) {
    if (job.addresses[id] == nullptr && job.work.view(id).has_memory())
      reject("{}: evaluate needs its values, so give a .npy file", input.name);
  });
  const Problem& problem = *job.work.problem();
  const Int bytes = problem.destination().span.bytes();
  const std::string header =
      format_npy_header(npy_descr(problem.destination().dtype), as_span(problem.result_shape));
  Outputs outputs(inputs.files());
  const std::span<char> contents =
      outputs.add(options.output, FileKind::kArray).allocate(std::ssize(header) + bytes);
  std::ranges::copy(header, contents.begin());
  job.addresses.set(kDestination, contents.data() + header.size());

  const Outcome outcome = execute(common.client, options.device, job);
  {
    const Progress progress("writing " + options.output, 0);
    outputs.commit();
  }
  report_array(common,
               {options.output, std::string(problem.destination().dtype.name) + " ",
                problem.result_shape, bytes},
               outcome);
}

}  // namespace permuted
