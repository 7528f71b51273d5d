// Tells the library of PyTorch's streams, so that no optional load waits for their work.
#include "accelerate/torch/symbols.hpp"
#include "bindings.hpp"

namespace permuted::python {
namespace {

// PyTorch takes every stream but the default one from a pool, and so does its NCCL.
constexpr std::int64_t kPriorities = 4;
constexpr std::int64_t kStreamsOfPriority = 32;

// A c10::cuda::CUDAStream.
struct PooledStream {
  std::int8_t device_type = 1;
  std::int8_t device = 0;
  std::int64_t id = 0;
};

// Null until the program first asks for a stream. To ask for one ourselves would make the pool.
Stream (*handle_of)(const PooledStream*) = nullptr;

std::vector<Stream> pooled_streams(int device) {
  std::vector<Stream> streams;
  try {
    for (std::int64_t priority = 1; priority <= kPriorities; ++priority) {
      for (std::int64_t index = 0; index < kStreamsOfPriority; ++index) {
        const PooledStream pooled{.device = static_cast<std::int8_t>(device),
                                  .id = index << 5 | priority << 1 | 1};
        const Stream stream = handle_of(&pooled);
        if (stream == nullptr || stream == pointer_at<CUstream_st>(pooled.id)) return streams;
        streams.push_back(stream);
      }
    }
  } catch (const std::exception&) {
    // This GPU has fewer priorities, or PyTorch has yet to start CUDA.
    return streams;
  }
  return streams;
}

}  // namespace

void bind_pytorch_streams(nb::module_& module) {
  module.def("watch_pytorch_streams", [](const std::string& library) {
    torch::Symbols(library).find(handle_of, "_ZNK3c104cuda10CUDAStream6streamEv");
    for_python::set_stream_lister(pooled_streams);
  });
  module.def("pytorch_streams", [](int device) {
    std::vector<Address> numbers;
    for (const Stream stream : pooled_streams(device))
      numbers.push_back(reinterpret_cast<Address>(stream));
    return numbers;
  });
}

}  // namespace permuted::python
