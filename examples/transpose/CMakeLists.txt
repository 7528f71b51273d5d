# cmake -S . -B build -DCMAKE_PREFIX_PATH=<where permuted is installed>
cmake_minimum_required(VERSION 3.22)
project(transpose LANGUAGES C CXX)

find_package(permuted 0.1 REQUIRED)

add_executable(on_host on_host.c)
target_link_libraries(on_host PRIVATE permuted::permuted)

# permuted itself needs no CUDA at build time. This program does, for its own memory and stream.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(on_gpu on_gpu.cpp)
  target_link_libraries(on_gpu PRIVATE permuted::permuted CUDA::cudart_static)
endif()
