// Plans a TMA descriptor, compiles a kernel against its generated load, and passes it by value.
#include <permuted/permuted.hpp>

#include "device_array.hpp"

bool sums_rows() {
  constexpr int kRows = 1000;
  constexpr int kColumns = 300;
  std::vector<float> matrix(std::size_t{kRows} * kColumns);
  std::vector<float> expected(kRows);
  const DeviceArray sums(expected);
  for (std::size_t i = 0; i < matrix.size(); ++i) expected[i / kColumns] += matrix[i] = i % 97;
  const DeviceArray input(matrix);

  const permuted::TensorDescriptor descriptor{
      input.data(), {kRows, kColumns}, {kColumns, 1}, {128, 128}, "float32"};
  const permuted::TensorMapPlan plan = permuted::plan_tensor_map(descriptor);
  permuted::ProgramSource source = permuted::read_program_source("row_sums.cu");
  source.headers = {{"block.cuh", plan.source}};
  source.defines = {{"ROWS", "128"}, {"COLUMNS", "128"}};
  const permuted::Function row_sums = permuted::Client().compile(source).function("row_sums");

  const permuted::Dim3 grid{(kRows + 127) / 128, (kColumns + 127) / 128};
  row_sums.launch({grid, {128}, static_cast<unsigned>(plan.shared_bytes)},
                  permuted::encode_tensor_map(descriptor), kRows, sums.data());
  return sums.download() == expected;
}

int main() { return run_example(sums_rows); }
