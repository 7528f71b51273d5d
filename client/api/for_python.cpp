#include "client/api/for_python.hpp"

#include <bit>

#include "client/cuda/built_in_kernel.hpp"
#include "client/cuda/contexts.hpp"
#include "client/sources/settings.hpp"
#include "client/tiers/bound_launch.hpp"
#include "client/tiers/optional_launch.hpp"
#include "client/transfer/transfer.hpp"
#include "core/base/error.hpp"
#include "core/base/quiet_thread.hpp"
#include "core/expression/parser.hpp"
#include "core/launch/addresses.hpp"
#include "core/launch/built_in.hpp"
#include "core/launch/skipped_pages.hpp"
#include "core/request/pattern.hpp"
#include "jit/cache/disk_store.hpp"

namespace permuted::for_python {
namespace {

permuted::Queue as_ours(const Queue& queue) { return {queue.device, queue.stream, queue.memory}; }

void describe_number(const Number& number, Format format, const Evaluation& evaluation,
                     Step& step) {
  step.operation = "Number";
  step.part = number.part;
  if (number.input != Number::kLiteral) {
    step.input = evaluation.inputs[number.input].name;
  } else if (format == numbers::kFloat64) {
    step.literal = std::bit_cast<double>(number.bits);
  } else if (format == numbers::kInt64) {
    step.literal = static_cast<std::int64_t>(number.bits);
  } else {
    step.literal = number.bits != 0;
  }
}

Step step_of(const Node& node, const TypedTape& typed, const Evaluation& evaluation) {
  Step step{.operation = "Cast",
            .dtype = std::string(name_of(node.format)),
            .operands = {node.operands.begin(), node.operands.end()},
            .part = node.part,
            .saturates = node.saturates};
  if (node.kind == Node::Kind::kOperation) step.operation = all_operations()[node.index];
  if (node.kind == Node::Kind::kSelect) step.operation = "Select";
  if (node.kind == Node::Kind::kNumber)
    describe_number(typed.numbers[node.index], node.format, evaluation, step);
  if (node.kind != Node::Kind::kRead) return step;
  step.operation = "Read";
  for_each_array(evaluation, [&](OperandId id, const Evaluation::Input& input) {
    if (id == node.index) step.input = input.name;
  });
  return step;
}

}  // namespace

Replay replay_of(const Evaluation& evaluation) {
  const TypedTape typed = parse_expression(evaluation);
  Replay replay{.steps = {},
                .results = {typed.tape.results.begin(), typed.tape.results.end()},
                .dtype = std::string(dtype_of(typed.type).name)};
  for (const Node& node : typed.tape.nodes)
    replay.steps.push_back(step_of(node, typed, evaluation));
  return replay;
}

std::vector<std::int64_t> shape_of_result(const Permutation& permutation) {
  return permuted::shape_of_result(permutation);
}

std::array<PatternSide, 2> parse_pattern(const std::string& pattern) {
  std::array<PatternSide, 2> sides;
  std::ranges::transform(permuted::parse_pattern(pattern), sides.begin(), [](const auto& terms) {
    PatternSide side;
    for (const PatternTerm& term : terms)
      side.push_back({{term.words.begin(), term.words.end()}, term.parenthesised});
    return side;
  });
  return sides;
}

void run_on_host(const Request& request, const Addresses& addresses, int threads) {
  Work(request).run_on_host(addresses, {}, threads);
}

bool is_exact(const Request& request) {
  const Work work(request);
  return work.problem() == nullptr || work.problem()->stages.expression.is_exact();
}

bool has_built_in_kernel(const Request& request) {
  const Work work(request);
  return work.problem() != nullptr && !work.is_empty() &&
         bind_built_in(canonicalize(*work.problem())).has_value();
}

void run_built_in(const Request& request, const Addresses& addresses, const Queue& queue) {
  launch_built_in(request, addresses, queue.device, queue.stream);
}

bool is_pageable(const Request& request, const Addresses& addresses) {
  return pageable_operands(Work(request), addresses).any();
}

bool try_loading_built_in(const Client& client, const Queue& queue) {
  if (has_loaded_built_in_kernels(queue.device)) return true;
  if (may_load(client, queue)) load_built_in_kernels(queue.device);
  return has_loaded_built_in_kernels(queue.device);
}

void transfer(const Request& request, const Addresses& addresses, const Queue& queue, int threads) {
  const Work work(request);
  run_in_boxes(request, work, addresses,
               1 << (queue.memory == addresses[kSource] ? kDestination : kSource),
               {.queue = as_ours(queue), .threads = threads});
}

bool may_overlap(const Request& request, const Addresses& addresses) {
  const Work work(request);
  return work.problem() != nullptr && has_overlap(*work.problem(), addresses);
}

void run(const Request& request, const Client* client, const Addresses& addresses, Stream stream) {
  client != nullptr ? launch_once(*ClientAccess::store_of(*client), request, addresses, stream)
                    : Work(request).run_on_host(addresses);
  note_call(request, client != nullptr ? &addresses : nullptr);
}

void load_ahead(const Request& request, const Client& client, const Addresses& addresses,
                Stream stream) {
  permuted::load_ahead(*ClientAccess::store_of(client), request, addresses, stream);
}

void run_loaded(const Request& request, const Client& client, const Addresses& addresses,
                Stream stream) {
  launch_once(*ClientAccess::store_of(client), request, addresses, stream, Upgrades::kAhead);
  note_call(request, &addresses);
}

BoundRequest::BoundRequest(const Request& request, const Client* client, const Addresses& example) {
  Work work(request);
  work.check(example);
  note_call(request, client != nullptr ? &example : nullptr);
  if (client == nullptr) {
    run_ = [own = std::move(work)](const Addresses& addresses, Stream /*none*/) {
      own.run_on_host(addresses);
    };
    return;
  }
  const std::shared_ptr<KernelStore>& store = ClientAccess::store_of(*client);
  if (const OperandSet pageable = pageable_operands(work, example); pageable.any()) {
    run_ = [=](const Addresses& addresses, Stream stream) {
      if (pageable_operands(work, addresses) != pageable) reject("its memory is now pinned");
      launch_once(*store, request, addresses, stream);
    };
    return;
  }
  work.take_alignment(example);
  run_ = std::bind_front(&BoundLaunch::launch,
                         std::make_shared<const BoundLaunch>(store, work.with_alignments(request),
                                                             Upgrades::kByItself));
}

void BoundRequest::clear_skipped_pages(const Request& request, int device) {
  const Work work(request);
  if (work.is_empty()) return;
  run_ = [launch = bind_skipped_pages(*work.problem()), device, move = std::move(run_)](
             const Addresses& addresses, Stream stream) {
    permuted::clear_skipped_pages(launch, addresses, device, stream);
    move(addresses, stream);
  };
}

OptionalKernel::OptionalKernel(const Client& client, Request request, int device)
    : launch_(std::make_shared<const OptionalLaunch>(ClientAccess::store_of(client),
                                                     std::move(request), device)) {}

bool OptionalKernel::is_ready(Stream stream, const void* destination) const {
  return launch_->is_ready(stream, destination);
}

void OptionalKernel::launch(const Addresses& addresses, Stream stream) const {
  launch_->launch(addresses, stream);
}

bool OptionalKernel::is_from_pack() const { return launch_->is_from_pack(); }

const Request& OptionalKernel::request() const { return launch_->request(); }

int device_of(const void* memory) {
  if (memory == nullptr) return current_device();
  const std::optional<int> device = permuted::device_of(memory);
  if (!device) reject("its address {} is not memory that the CUDA driver knows", memory);
  return *device;
}

bool has_fast_doubles(int device) {
  constexpr CUdevice_attribute kRatio = CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO;
  int ratio = 0;
  return driver().cuDeviceGetAttribute(&ratio, kRatio, device) == CUDA_SUCCESS && ratio <= 4;
}

bool is_capturing(const Queue& queue) { return permuted::is_capturing(as_ours(queue)); }

bool can_reach(const Queue& queue, const void* memory) {
  return permuted::can_reach(as_ours(queue), memory);
}

std::function<bool()> watch(const Queue& queue) { return permuted::watch(as_ours(queue)); }

void with_relaxed_capture(const std::function<void()>& work) {
  const RelaxedCapture relaxed;
  work();
}

void synchronize(const Queue& queue) { permuted::synchronize(as_ours(queue)); }

void order_streams(const Queue& earlier, const Queue& later) {
  permuted::order_streams(as_ours(earlier), as_ours(later));
}

void set_stream_lister(std::vector<Stream> (*lister)(int device)) {
  permuted::set_stream_lister(lister);
}

bool may_load(const Client& client, const Queue& queue) {
  return ClientAccess::store_of(client)->on_device(queue.device).gate().is_open(as_ours(queue));
}

void upload(const Queue& queue, void* to, std::span<const std::byte> from) {
  const ContextScope scope(as_ours(queue));
  check(driver().cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(to), from.data(), from.size(),
                                   queue.stream),
        "copy to the GPU");
  synchronize(queue);
}

void download(const Queue& queue, std::span<std::byte> to, const void* from) {
  const ContextScope scope(as_ours(queue));
  check(driver().cuMemcpyDtoHAsync(to.data(), reinterpret_cast<CUdeviceptr>(from), to.size(),
                                   queue.stream),
        "copy from the GPU");
  synchronize(queue);
}

std::string architecture_of(int device) { return permuted::architecture_of(device); }

std::string cache_directory() {
  const std::string directory = default_cache_directory();
  return !directory.empty() && prepare_cache_directory(directory).empty() ? directory : "";
}

Moment::Moment(const Queue& queue)
    : work_(std::make_shared<const QueuedWork>(as_ours(queue), CU_EVENT_DEFAULT)) {}

bool Moment::has_come() const { return work_->is_done(); }

double Moment::seconds_since(const Moment& earlier) const {
  return work_->seconds_since(*earlier.work_);
}

void in_background(std::function<void()> work) { start_quiet_thread(std::move(work)); }

}  // namespace permuted::for_python
