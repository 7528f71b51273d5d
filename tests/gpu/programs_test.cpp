// Users' kernels, through the public API.
#include <cmath>

#include "core/base/parallel.hpp"
#include "tests/gpu/fixture.hpp"
#include "tests/support/cases/blocks.hpp"
#include "tests/support/cases/intrinsics.hpp"

namespace permuted {
namespace {

using test::is_refused;

Dim3 dim3(const std::array<unsigned, 3>& size) { return {size[0], size[1], size[2]}; }

// Starts as zeros.
class Array : public DeviceBuffer {
 public:
  explicit Array(std::size_t count) : DeviceBuffer(count) {
    upload(0, std::vector<std::byte>(count));
  }

  template <class T = std::byte>
  [[nodiscard]] std::vector<T> values() const {
    std::vector<T> all(bytes() / sizeof(T));
    download(0, std::as_writable_bytes(std::span(all)));
    return all;
  }
};

TEST_F(Gpu, IntrinsicsGiveTheEmulatorsValues) {
  for (const test::IntrinsicCase& each : test::intrinsic_cases()) {
    const Array out(each.expected.size() * sizeof(Int));
    client_->compile({.text = each.source()})
        .function(each.name)
        .launch({dim3(each.grid), dim3(each.block)}, out.address());
    EXPECT_EQ(out.values<Int>(), each.expected) << each.name;
  }
}

TEST_F(TmaGpu, GeneratedFunctionsLoadFindAndStoreEachElement) {
  test::Random random(5 + 1000 * GTEST_FLAG_GET(random_seed));
  std::vector<test::BlockTrial> trials;
  while (trials.size() < 120) trials.emplace_back(random);
  parallel_for(std::ssize(trials), 16,
               [&](Int i) { std::ignore = client_->compile({.text = trials[i].source()}); });
  for (const test::BlockTrial& trial : trials) {
    std::vector<std::byte> data(trial.tensor_bytes());
    random.fill(data);
    const Array source(data.size());
    const Array destination(data.size());
    const Array copy(trial.block_bytes());
    source.upload(0, data);
    client_->compile({.text = trial.source()})
        .function("block_trial")
        .launch({{1}, {test::BlockTrial::kThreads}, static_cast<unsigned>(trial.shared_bytes())},
                encode_tensor_map(trial.descriptor_at(as_pointer(source.address()))),
                encode_tensor_map(trial.descriptor_at(as_pointer(destination.address()))),
                copy.address());
    ASSERT_EQ(trial.fault(data, copy.values(), destination.values()), "");
  }
}

TEST_F(TmaGpu, NanPaddingFillsWhatLiesOutside) {
  const Array tensor(16 * sizeof(float));
  const Array out(32 * sizeof(float));
  const TensorDescriptor descriptor{.base = as_pointer(tensor.address()),
                                    .shape = {16},
                                    .block_shape = {32},
                                    .dtype = "float32",
                                    .padding = "nan"};
  const std::string kernel = R"(
      using namespace permuted::device;
      extern "C" __global__ void pad(const __grid_constant__ tma::TensorMap map, float* out) {
        __shared__ tma::Barrier loaded;
        loaded.init(2);
        loaded.arrive();
        block::load(shared::dynamic_memory(), map, loaded, 0);
        loaded.wait(0);
        for (int i = 0; i < 32; ++i) out[i] = reinterpret_cast<float*>(shared::dynamic_memory())[i];
      })";
  client_->compile({.text = plan_tensor_map(descriptor).source + kernel})
      .function("pad")
      .launch({.shared_bytes = 128}, encode_tensor_map(descriptor), out.address());
  EXPECT_EQ(out.values<float>()[15], 0);
  EXPECT_TRUE(std::isnan(out.values<float>()[16]));
}

TEST_F(Gpu, ALaunchIsCheckedAndMayBeCaptured) {
  const Program program = client_->compile({.text = R"(#include <cuda_fp16.h>
      template <class T> __global__ void fill(float* out, T value) { out[threadIdx.x] = __half(value); })",
                                            .name_expressions = {"fill<double>"}});
  EXPECT_THAT([&] { return program.function("fill"); },
              test::fails_with(Code::kNotFound, "name expressions"));
  const Function fill = program.function("fill<double>");
  const Array out(sizeof(float));
  EXPECT_THAT([&] { fill.launch({}, out.address(), 1.0F); }, is_refused("(8, 4)", "(8, 8)"));
  EXPECT_THAT([&] { fill.launch({.block = {2048}}, out.address(), 1.0); },
              is_refused("(2048, 1, 1)", "1024"));
  EXPECT_THAT([&] { fill.launch({.shared_bytes = 1 << 20}, out.address(), 1.0); },
              is_refused("shared_bytes"));
  const Owned<CUstream> stream = make_stream();
  const Owned<CUgraphExec> graph = capture_graph(stream.get(), [&] {
    fill.launch({.shared_bytes = 90'000, .stream = stream.get()}, out.address(), 2.5);
  });
  check(driver().cuGraphLaunch(graph.get(), stream.get()), "replay");
  EXPECT_EQ(out.values<float>()[0], 2.5);
}

TEST_F(TmaGpu, TheExamplesAreRight) {
  for (const std::string name : {"transpose", "reduce", "row_sums", "port"}) {
    const test::Finished example = test::run_example(name, *daemon_, {});
    EXPECT_EQ(example.output, "right\n") << name << ": " << example.errors;
  }
}

}  // namespace
}  // namespace permuted
