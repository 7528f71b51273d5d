// Times cases through the C++ library and through an inline Execute, for interfaces.py.
//
//   calls cpu|cuda CASES.jsonl     prints a JSON object for each case, with seconds
#include <fmt/format.h>

#include <deque>

#include "bench/timing.hpp"
#include "cli/formats/cases.hpp"
#include "proto/wire/problem.hpp"
#include "server/gpu/execute_data.hpp"
#include "server/gpu/gpu.hpp"
#include "tests/support/daemon.hpp"

namespace permuted {
namespace {

using Call = std::function<void()>;

// The operands of one case, on the host and perhaps on a GPU too.
struct Memory {
  Memory(const Work& work, bool uses_gpu) {
    for (const OperandId id : work.operands()) {
      // As any type, these bytes are an ordinary number.
      auto& bytes = arrays.emplace_back(work.view(id).span.bytes(), std::byte{0x3c});
      on_host.set(id, bytes.data() - work.view(id).span.begin);
      if (!uses_gpu) continue;
      const DeviceBuffer& buffer = buffers.emplace_back(bytes.size());
      buffer.upload(0, bytes);
      on_gpu.set(id, as_pointer(buffer.address() - work.view(id).span.begin));
    }
  }

  std::deque<std::vector<std::byte>> arrays;
  std::deque<DeviceBuffer> buffers;
  Addresses on_host;
  Addresses on_gpu;
};

// Each of these is the line that a user writes. With no client it runs on the host.
Call call_of(const Permutation& permutation, const Addresses& at, const Client* client) {
  const Pointers pointers{at[kDestination], at[kSource]};
  if (client == nullptr) return [=] { permute_on_host(permutation, pointers); };
  return [=] { client->launch(permutation, pointers); };
}

Call call_of(const Evaluation& evaluation, const Addresses& at, const Client* client) {
  std::vector<const void*> arrays{at[kSource]};
  for (OperandId id = kSides; id < kOperandCount && at[id] != nullptr; ++id)
    arrays.push_back(at[id]);
  if (client == nullptr) return [=] { evaluate_on_host(evaluation, at[kDestination], arrays); };
  return [=] { client->evaluate(evaluation, at[kDestination], arrays); };
}

Call call_of(const Quantizing& quantizing, const Addresses& at, const Client* client) {
  const Quantization& q = quantizing.quantization;
  const QuantizedPointers parts{at[PartId::kData], at[PartId::kScales]};
  void* values = at[PartId::kValues];
  if (quantizing.dequantizes) {
    if (client == nullptr) return [=] { dequantize_on_host(q, values, parts); };
    return [=] { client->dequantize(q, values, parts); };
  }
  if (client == nullptr) return [=] { quantize_on_host(q, parts, values); };
  return [=] { client->quantize(q, parts, values); };
}

// For one call, in the best of five bursts.
double seconds_of(const Call& call, const Call& finish = [] {}) {
  const auto burst = [&](int calls) {
    const auto work = [&] {
      for (int i = 0; i < calls; ++i) call();
      finish();
    };
    return microseconds(work) / calls;
  };
  const int calls = static_cast<int>(10'000 / std::min(burst(1), burst(1))) + 1;
  return std::min({burst(calls), burst(calls), burst(calls), burst(calls), burst(calls)}) / 1e6;
}

double time_library(const Request& request, const Memory& memory, const Client* client) {
  const Addresses& addresses = client == nullptr ? memory.on_host : memory.on_gpu;
  const Call call =
      std::visit([&](const auto& each) { return call_of(each, addresses, client); }, request);
  if (client == nullptr) return seconds_of(call);
  call();
  client->settle();
  return seconds_of(call, [] { check(driver().cuStreamSynchronize(nullptr), "run the kernels"); });
}

double time_execute(const Channel& channel, const Request& request, const Addresses& addresses) {
  v1::ExecuteRequest message;
  write_request(request, message);
  put_inline(Work(request), addresses, message);
  return seconds_of([&] { std::ignore = channel.execute(message); });
}

// An Execute that only copies, and carries as many bytes there and back in all.
double time_transport(const Channel& channel, const Work& work) {
  const Int bytes = (lay_out(work, true).bytes + lay_out(work, false).bytes) / 2;
  const Permutation copy{.dtype = "uint8", .shape = {bytes}, .axes = {0}};
  return time_execute(channel, copy, Memory(Work(copy), false).on_host);
}

void run(bool uses_gpu, const std::vector<Case>& cases) {
  const test::Daemon daemon(uses_gpu ? test::Environment{} : test::kNoGpu);
  const Client client(daemon.unix_options());
  const Channel channel = daemon.channel();
  if (uses_gpu) use_device(0);
  for (const Case& entry : cases) {
    const Work work(entry.request);
    const Memory memory(work, uses_gpu);
    fmt::print("{{\"library\": {}, \"execute\": {}, \"transport\": {}}}\n",
               time_library(entry.request, memory, uses_gpu ? &client : nullptr),
               time_execute(channel, entry.request, memory.on_host), time_transport(channel, work));
  }
}

}  // namespace
}  // namespace permuted

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: calls cpu|cuda CASES.jsonl");
  permuted::run(std::string_view(argv[1]) == "cuda", permuted::read_cases({argv[2]}, true));
} catch (const std::exception& error) {
  std::fprintf(stderr, "calls: %s\n", error.what());
  return 1;
}
