# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where permuted is installed>
# Run each program from this folder, where it finds its kernel.
cmake_minimum_required(VERSION 3.22)
project(kernels LANGUAGES CXX)

find_package(permuted 0.1 REQUIRED)
find_package(CUDAToolkit REQUIRED)

foreach(name transpose reduce row_sums)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE permuted::permuted CUDA::cuda_driver)
endforeach()
