// cuTENSOR's permutation and binary operation, on column-major tensors.
//
//   In cuTENSOR                       Here
//   cutensorCreate                    permuted::Client
//   cutensorCreateTensorDescriptor    a dtype, a shape, strides and an alignment
//   modes                             a pattern; or strides in the result's order
//   cutensorCreatePermutation         permuted::Permutation
//   cutensorCreateElementwiseBinary   permuted::Evaluation, also for the trinary form
//   cutensorCreatePlan                Client::kernel
//   cutensorPermute                   Kernel::launch
//   cutensorElementwiseBinaryExecute  Kernel::evaluate
//   alpha, gamma                      Permutation::scale; numbers among the inputs
//   CUTENSOR_OP_ADD, CUTENSOR_OP_MUL  "+" and "*" in the expression
//
// cuTENSOR lists the fastest mode first, and we list it last. So reverse each list of modes.
#include <numeric>
#include <permuted/permuted.hpp>

#include "../kernels/device_array.hpp"

namespace {

constexpr std::int64_t kA = 40;
constexpr std::int64_t kB = 50;
constexpr std::int64_t kC = 60;
constexpr std::int64_t kCount = kA * kB * kC;

bool port() {
  std::vector<float> values(kCount);
  std::iota(values.begin(), values.end(), 0.0F);
  const DeviceArray<float> a(values);
  const DeviceArray<float> c(values);
  const DeviceArray<float> permuted_a(values);
  const DeviceArray<float> d(values);
  const permuted::Client client;

  // B_{c,a,b} = 2 * A_{a,b,c}
  permuted::Permutation permutation{"float32", {kC, kB, kA}};
  permutation.pattern = "c b a -> b a c";
  permutation.scale.value = 2;
  client.kernel(permutation).launch(permuted_a.data(), a.data());

  // D_{c,a,b} = 2 * A_{a,b,c} + 3 * C_{c,a,b}
  const std::vector<std::int64_t> shape{kB, kA, kC};
  permuted::Evaluation binary{"alpha * A + gamma * C"};
  binary.inputs = {
      {"A", "float32", shape, {kA, 1, kA * kB}}, {"C", "float32", shape}, {"alpha"}, {"gamma"}};
  binary.inputs[2].value = 2;
  binary.inputs[3].value = 3;
  client.kernel(binary).evaluate(d.data(), {a.data(), c.data()});

  const std::vector<float> first = permuted_a.download();
  const std::vector<float> second = d.download();
  for (std::int64_t i = 0; i < kCount; ++i) {
    const float scaled = 2 * values[i / kC + i % kC * kA * kB];
    if (first[i] != scaled || second[i] != scaled + 3 * values[i]) return false;
  }
  return true;
}

}  // namespace

int main() { return run_example(port); }
