#include <fmt/format.h>

#include "client/channel.hpp"
#include "client/wire.hpp"
#include "core/error.hpp"
#include "core/host_copy.hpp"
#include "server/cli/commands.hpp"
#include "server/cli/files.hpp"
#include "server/cli/local_gpu.hpp"
#include "server/cli/npy.hpp"
#include "server/cli/output.hpp"
#include "server/cli/progress.hpp"
#include "server/cli/text.hpp"
#include "server/execute/host_data.hpp"

namespace permuted {
namespace {

struct Job {
  Permutation permutation;
  Problem problem;
  std::string_view source;  // Each is its view's span.
  std::span<char> destination;

  [[nodiscard]] const char* from() const { return source.data() - problem.source.span.begin; }
  [[nodiscard]] char* to() const { return destination.data() - problem.destination.span.begin; }
};

// A source layout reads the file's elements as plain memory.
Job job_for(const RunOptions& options, const NpyHeader& header, std::string_view file) {
  const Permutation array = header.as_source();
  Job job{.permutation = options.order};
  job.permutation.dtype = array.dtype;
  if (options.order.source_layout.empty()) {
    job.permutation.shape = array.shape;
    job.permutation.source_strides = array.source_strides;
  }
  job.problem = lower(job.permutation);
  const Int needed = job.problem.source.span.bytes() / header.dtype.bytes;
  if (const Int held = saturating_product(header.shape); needed > held)
    reject("--layout: it spans {} elements, but {} holds {}", needed, options.input, held);
  job.source = file.substr(header.data_offset, job.problem.source.span.bytes());
  return job;
}

// A destination layout writes plain memory, with zeros in its gaps.
PerAxis<Int> output_shape(const Job& job) {
  if (job.permutation.destination_layout.empty()) return job.problem.result_shape;
  return {job.problem.destination.span.bytes() / job.problem.dtype.bytes};
}

struct Outcome {
  std::string device;
  std::string cache;
  std::string remark;  // Why it did not run on a GPU.
};

Outcome run_in_daemon(const Channel& channel, const std::string& device, const Job& job) {
  const Progress progress("permuting in the daemon", 0);
  v1::ExecuteRequest request;
  *request.mutable_problem() = to_wire(job.permutation);
  request.set_device(device);
  request.mutable_inline_data()->set_source(job.source.data(), job.source.size());
  request.mutable_inline_data()->set_source_offset(-job.problem.source.span.begin);
  const v1::ExecuteResponse response = channel.execute(request);
  if (response.destination().size() != job.destination.size()) {
    fail(Code::kInternal, "the daemon returned {} bytes, not {}", response.destination().size(),
         job.destination.size());
  }
  std::ranges::copy(response.destination(), job.destination.begin());
  return {response.device(), response.cache(), "the daemon has no GPU"};
}

Outcome run_on_cpu(const Job& job, std::string remark) {
  Progress progress("permuting", job.problem.bytes());
  host_copy(job.problem, job.to(), job.from(), [&](Int bytes) { progress.advance(bytes); });
  return {"cpu", "", std::move(remark)};
}

Outcome run_here(const ClientOptions& client, const std::string& device, const Job& job) {
  const DeviceName name(device);
  const LocalGpu gpu = open_local_gpu(name);
  if (!gpu.device) return run_on_cpu(job, gpu.why_none);
  if (job.problem.elements() == 0) return {name_of(*gpu.device), "", ""};
  try {
    const Progress progress("permuting on " + name_of(*gpu.device), 0);
    const Kernel kernel = Client(client).kernel(job.permutation);
    copy_through_gpu(job.problem, job.to(), job.from(),
                     [&](CUdeviceptr to, CUdeviceptr from, CUstream stream) {
                       kernel.launch(as_pointer(to), as_pointer(from), stream);
                     });
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted || !name.is_auto()) throw;
    return run_on_cpu(job, error.what());
  }
  return {name_of(*gpu.device), "", ""};
}

void report(const CommonOptions& common, const RunOptions& options,
            const std::vector<Int>& input_shape, const Job& job, const Outcome& outcome) {
  const bool fell_back = outcome.device == "cpu" && !DeviceName(options.device).is_cpu();
  if (fell_back) fmt::print(stderr, "permuted: ran on the CPU: {}\n", outcome.remark);
  // Standard output may be the array itself.
  std::FILE* to = is_standard_output(options.output) ? stderr : stdout;
  if (common.json) {
    Json object{{"output", options.output},
                {"shape", to_array(output_shape(job))},
                {"bytes", job.problem.bytes()},
                {"device", outcome.device}};
    if (!outcome.cache.empty()) object["cache"] = outcome.cache;
    return fmt::print(to, "{}\n", to_line(object));
  }
  fmt::print(to, "{}: ({}) -> ({}), {}, on {}{}\n", options.output, fmt::join(input_shape, ", "),
             fmt::join(output_shape(job), ", "), format_bytes(job.problem.bytes()), outcome.device,
             outcome.cache.empty() ? "" : ", cache: " + outcome.cache);
}

}  // namespace

void run_command(const CommonOptions& common, const RunOptions& options) {
  const InputFile input(options.input);
  const NpyHeader header = parse_npy(options.input, input.contents());
  Job job = job_for(options, header, input.contents());
  const Int bytes = job.problem.destination.span.bytes();
  const std::string prefix = format_npy_header(header.descr, as_span(output_shape(job)));
  OutputFile output(options.output, std::ssize(prefix) + bytes);
  std::ranges::copy(prefix, output.contents().begin());
  job.destination = output.contents().subspan(prefix.size());

  // A named daemon may have the GPU that this machine lacks. Otherwise the data need not travel.
  const Channel channel(common.client);
  const bool travels =
      !channel.is_private() && std::max(bytes, std::ssize(job.source)) <= kMaxInlineBytes;
  const Outcome outcome = travels ? run_in_daemon(channel, options.device, job)
                                  : run_here(common.client, options.device, job);
  {
    const Progress progress("writing " + options.output, 0);
    output.commit();
  }
  report(common, options, header.shape, job, outcome);
}

}  // namespace permuted
