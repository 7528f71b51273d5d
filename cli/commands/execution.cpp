#include "cli/commands/execution.hpp"

#include <fmt/format.h>

#include "cli/commands/local_gpu.hpp"
#include "cli/commands/progress.hpp"
#include "cli/formats/output.hpp"
#include "cli/formats/text.hpp"
#include "client/api/for_python.hpp"
#include "client/sources/settings.hpp"
#include "client/tiers/bound_launch.hpp"
#include "client/transport/channel.hpp"
#include "core/base/error.hpp"
#include "core/work/placement.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/execute_data.hpp"

namespace permuted {
namespace {

void warn_of_cpu(const DeviceName& asked, std::string_view cause) {
  if (!asked.is_cpu()) fmt::print(stderr, "permuted: ran on the CPU: {}\n", cause);
}

Outcome run_in_daemon(const Channel& channel, const std::string& device, const Execution& job) {
  const Progress progress("working in the daemon", 0);
  v1::ExecuteRequest request;
  write_request(job.request, request);
  request.set_device(device);
  put_inline(job.work, job.addresses, request);
  if (job.has_old_contents) {
    const std::span<std::byte> old = job.work.bytes_at(kDestination, job.addresses);
    request.mutable_inline_data()->set_destination(old.data(), old.size());
  }
  const v1::ExecuteResponse response = channel.execute(request);
  const Placement written = lay_out(job.work, true);
  if (std::ssize(response.destination()) != written.bytes) {
    fail(Code::kInternal, "the daemon returned {} bytes, not {}", response.destination().size(),
         written.bytes);
  }
  for (const OperandId id : job.work.operands()) {
    const View& view = job.work.view(id);
    if (!view.is_written) continue;
    response.destination().copy(
        reinterpret_cast<char*>(job.work.bytes_at(id, job.addresses).data()), view.span.bytes(),
        written.offsets[id] + view.span.begin);
  }
  return {response.device(), response.cache()};
}

Outcome run_on_cpu(const Execution& job, const DeviceName& asked, std::string_view cause) {
  {
    const Problem* problem = job.work.problem();
    Progress progress("working", problem != nullptr ? problem->bytes() : 0);
    job.work.run_on_host(job.addresses, [&](Int bytes) { progress.advance(bytes); });
  }
  warn_of_cpu(asked, cause);
  return {"cpu"};
}

Outcome run_here(const ClientOptions& options, const DeviceName& name, const Execution& job) {
  constexpr double kStartSeconds = 1;  // For a context and a compile.
  if (name.is_auto() && !gains_from_gpu(job.work, host_threads(), kStartSeconds))
    return run_on_cpu(job, DeviceName("cpu"), "");
  const LocalGpu gpu = open_local_gpu(name);
  if (!gpu.device) return run_on_cpu(job, name, gpu.why_none);
  if (job.work.is_empty()) return {name_of(*gpu.device)};
  try {
    const Progress progress("working on " + name_of(*gpu.device), 0);
    launch_once(*ClientAccess::store_of(Client(options)), job.request, job.addresses, nullptr);
  } catch (const Error& error) {
    // The request is valid, so what is refused is this GPU.
    const bool is_beyond_gpu =
        error.code() == Code::kResourceExhausted || error.code() == Code::kInvalidArgument;
    if (!is_beyond_gpu || !name.is_auto()) throw;
    return run_on_cpu(job, name, error.what());
  }
  return {name_of(*gpu.device)};
}

}  // namespace

// A named daemon may have the GPU that this machine lacks. Otherwise the data need not travel.
Outcome execute(const ClientOptions& client, const std::string& device, const Execution& job) {
  const Int bytes = std::max(lay_out(job.work, true).bytes, lay_out(job.work, false).bytes);
  return names_a_daemon(client) && bytes <= kMaxInlineBytes
             ? run_in_daemon(Channel(client), device, job)
             : run_here(client, DeviceName(device), job);
}

void report_array(const CommonOptions& common, const WrittenArray& array, const Outcome& outcome) {
  // Standard output may be the array itself.
  std::FILE* to = is_standard_output(array.path) ? stderr : stdout;
  if (common.json) {
    Json object{{"output", array.path},
                {"shape", to_array(array.shape)},
                {"bytes", array.bytes},
                {"device", outcome.device}};
    if (!outcome.cache.empty()) object["cache"] = outcome.cache;
    return fmt::print(to, "{}\n", to_line(object));
  }
  fmt::print(to, "{}: {}({}), {}, on {}{}\n", array.path, array.origin,
             fmt::join(array.shape, ", "), format_bytes(array.bytes), outcome.device,
             outcome.cache.empty() ? "" : ", cache: " + outcome.cache);
}

}  // namespace permuted
