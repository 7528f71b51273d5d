// Launches an extern "C" kernel with pointers and a scalar.
#include <numeric>
#include <permuted/permuted.hpp>

#include "device_array.hpp"

bool sums() {
  const permuted::Program program =
      permuted::Client().compile(permuted::read_program_source("reduce.cu"));

  std::vector<int> values(50'001);
  std::iota(values.begin(), values.end(), -20'000);
  const DeviceArray input(values);
  const DeviceArray total(std::vector{0});
  program.function("reduce").launch({{16}, {256}}, input.data(), values.size(), total.data());
  return total.download()[0] == std::accumulate(values.begin(), values.end(), 0);
}

int main() { return run_example(sums); }
