// compile, explain and tune: the commands about one problem.
#include <fmt/format.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/progress.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/outputs.hpp"
#include "cli/formats/text.hpp"
#include "client/api/explanation.hpp"
#include "client/api/open_source.hpp"
#include "client/transport/channel.hpp"
#include "core/base/error.hpp"
#include "core/work/work.hpp"
#include "proto/wire/problem.hpp"

namespace permuted {
namespace {

// Adds the files that it reads to `inputs`.
Request described_by(const KernelOptions& options, Inputs& inputs) {
  Permutation permutation = options.permutation;
  if (!options.expression) {
    inputs = GivenOperands(options.operands, permutation).inputs();
    return permutation;
  }
  Evaluation evaluation{.expression = *options.expression,
                        .destination_dtype = permutation.destination_dtype,
                        .shape = permutation.shape,
                        .destination_strides = permutation.destination_strides,
                        .destination_alignment = permutation.destination_alignment};
  inputs = GivenInputs(options.inputs, evaluation).files();
  return evaluation;
}

// Checking here first spares a bad request the start of a daemon.
template <class Message>
Message request_for(const KernelOptions& options, Inputs* inputs = nullptr) {
  Inputs files;
  const Request request = described_by(options, inputs != nullptr ? *inputs : files);
  std::ignore = Work(request);
  Message message;
  write_request(request, message);
  message.set_strategy(options.strategy);
  return message;
}

void get_kernel(const CommonOptions& common, const KernelOptions& options,
                const v1::GetKernelRequest& request, const Inputs& inputs) {
  Outputs outputs(inputs);
  Output& cubin = outputs.add_if_named(options.cubin_path, FileKind::kCubin);
  Output& source = outputs.add_if_named(options.source_path, FileKind::kCudaSource);
  const auto start = std::chrono::steady_clock::now();
  const v1::GetKernelResponse response = open_source(common.client)->get_kernel(request);
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;

  const v1::Kernel& kernel = response.kernel();
  if (!response.has_kernel() && !(options.cubin_path + options.source_path).empty()) {
    reject("shape: an empty tensor needs no kernel, so there is none to save");
  }
  cubin.write(as_file(kernel.cubin()));
  source.write(response.source());
  outputs.commit();
  if (outputs.use_standard_output()) return;
  if (common.json) {
    return fmt::print("{}\n", to_line({{"key", kernel.key()},
                                       {"cache", response.cache()},
                                       {"strategy", response.strategy()},
                                       {"arch", kernel.arch()},
                                       {"tuned", response.tuned()},
                                       {"entry", kernel.recipe().entry()},
                                       {"blocks", response.launch().blocks()},
                                       {"threads", kernel.recipe().threads()},
                                       {"shared_bytes", kernel.recipe().shared_bytes()},
                                       {"cubin_bytes", kernel.cubin().size()},
                                       {"result_shape", to_array(response.result_shape())}}));
  }
  if (!response.has_kernel()) return fmt::print("The tensor is empty, so it needs no kernel.\n");
  fmt::print("{} kernel for {}, {}, cache: {}, {:.1f} ms\nkey {}\n", response.strategy(),
             kernel.arch(), format_bytes(std::ssize(kernel.cubin())), response.cache(),
             took.count(), kernel.key());
}

}  // namespace

void compile_command(const CommonOptions& common, const KernelOptions& options,
                     const std::vector<std::string>& architectures) {
  Inputs inputs;
  auto request = request_for<v1::GetKernelRequest>(options, &inputs);
  request.set_tier(options.is_exact ? "exact" : "class");
  request.set_include_source(!options.source_path.empty());
  for (const std::string& arch : architectures) {
    request.set_arch(arch);
    get_kernel(common, options, request, inputs);
  }
}

void explain_command(const CommonOptions& common, const KernelOptions& options) {
  auto request = request_for<v1::ExplainRequest>(options);
  request.set_arch(options.arch);
  const v1::ExplainResponse response = open_source(common.client)->explain(request);
  if (common.json) {
    Json alternatives = Json::array();
    for (const auto& other : response.alternatives())
      alternatives.push_back({{"strategy", other.strategy()}, {"reason", other.reason()}});
    return fmt::print("{}\n", to_line({{"strategy", response.strategy()},
                                       {"arch", response.arch()},
                                       {"tuned", response.tuned()},
                                       {"predicted_share", response.predicted_share()},
                                       {"result_shape", to_array(response.result_shape())},
                                       {"canonical", response.canonical()},
                                       {"class", response.problem_class()},
                                       {"plan", to_array(response.plan())},
                                       {"alternatives", alternatives},
                                       {"tiers", to_array(response.tiers())}}));
  }
  fmt::print("{}", to_text(response));
}

void tune_command(const CommonOptions& common, const KernelOptions& options) {
  auto request = request_for<v1::TuneRequest>(options);
  request.set_device(options.device);
  Progress progress("tuning", 0);
  const v1::TuneResponse response = Channel(common.client).tune(request);
  const v1::TuneResponse::Candidate& winner = response.candidates(0);
  Json candidates = Json::array();
  for (const v1::TuneResponse::Candidate& candidate : response.candidates()) {
    candidates.push_back({{"description", candidate.description()},
                          {"share", candidate.share()},
                          {"seconds", candidate.seconds()},
                          {"fault", candidate.fault()}});
    if (common.json) continue;
    progress.print(candidate.fault().empty()
                       ? fmt::format("{:.3f} {:9.1f} us  {}", candidate.share(),
                                     candidate.seconds() * 1e6, candidate.description())
                       : fmt::format("WRONG: {}: {}", candidate.description(), candidate.fault()));
  }
  if (common.json) {
    return progress.print(to_line({{"strategy", winner.strategy()},
                                   {"share", winner.share()},
                                   {"untuned_share", response.untuned_share()},
                                   {"gpu_model", response.gpu_model()},
                                   {"timed_shape", to_array(response.timed_shape())},
                                   {"stored", response.stored()},
                                   {"candidates", candidates}}));
  }
  progress.print(fmt::format(
      "{:.3f} of copy speed (untuned {:.3f}) on {}, timed at ({}); {}", winner.share(),
      response.untuned_share(), response.gpu_model(), fmt::join(response.timed_shape(), ", "),
      response.stored() ? "stored" : "no cache can store it, so it lasts until the daemon stops"));
}

}  // namespace permuted
