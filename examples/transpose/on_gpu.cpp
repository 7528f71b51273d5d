// Transposes a matrix on a stream of our own. The daemon starts by itself.
#include <cuda_runtime.h>

#include <iostream>
#include <numeric>
#include <permuted/permuted.hpp>

int main() try {
  constexpr int kRows = 1000;
  constexpr int kColumns = 3001;
  const permuted::Client client;
  const permuted::Kernel transpose = client.kernel({"int32", {kRows, kColumns}});

  std::vector<int> host(std::size_t{kRows} * kColumns);
  std::iota(host.begin(), host.end(), 0);
  const std::size_t bytes = host.size() * sizeof(int);
  void* source = nullptr;
  void* destination = nullptr;
  cudaStream_t stream = nullptr;
  cudaMalloc(&source, bytes);
  cudaMalloc(&destination, bytes);
  cudaStreamCreate(&stream);

  cudaMemcpyAsync(source, host.data(), bytes, cudaMemcpyHostToDevice, stream);
  transpose.launch(destination, source, stream);
  cudaMemcpyAsync(host.data(), destination, bytes, cudaMemcpyDeviceToHost, stream);
  if (cudaStreamSynchronize(stream) != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(cudaGetLastError()));

  std::cout << "the first row starts " << host[0] << ' ' << host[1] << ' ' << host[2] << '\n';
  return host[1] == kColumns ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
