// Instantiates a template with the largest square tile that a block of this GPU can have.
#include <cmath>
#include <numeric>
#include <permuted/permuted.hpp>

#include "device_array.hpp"

bool transposes() {
  int max_threads = 0;
  check(cuDeviceGetAttribute(&max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0));
  const auto side = static_cast<unsigned>(std::sqrt(max_threads));
  const std::string name = "transpose<float, " + std::to_string(side) + ">";
  permuted::ProgramSource source = permuted::read_program_source("transpose.cu");
  source.name_expressions = {name};
  const permuted::Function transpose = permuted::Client().compile(source).function(name);

  constexpr int kRows = 1000;
  constexpr int kColumns = 3001;
  std::vector<float> matrix(std::size_t{kRows} * kColumns);
  const DeviceArray output(matrix);
  std::iota(matrix.begin(), matrix.end(), 0.0F);
  const DeviceArray input(matrix);
  transpose.launch({{(kColumns + side - 1) / side, (kRows + side - 1) / side}, {side, side}},
                   input.data(), output.data(), kRows, kColumns);

  std::vector<float> expected(matrix.size());
  permuted::permute_on_host({"float32", {kRows, kColumns}}, expected.data(), matrix.data());
  return output.download() == expected;
}

int main() { return run_example(transposes); }
