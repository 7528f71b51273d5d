# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where permuted is installed>
cmake_minimum_required(VERSION 3.22)
project(port LANGUAGES CXX)

find_package(permuted 0.3 REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(port port.cpp)
target_link_libraries(port PRIVATE permuted::permuted CUDA::cuda_driver)
