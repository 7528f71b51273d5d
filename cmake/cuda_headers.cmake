# Only headers are needed to build: libcuda and libnvrtc are opened at run time.
# PERMUTED_CUDA_ROOT may name a toolkit, or the nvidia/cu13 folder of NVIDIA's Python wheels.
set(PERMUTED_CUDA_ROOT "" CACHE PATH "A folder with include/cuda.h and include/nvrtc.h")
set(roots ${PERMUTED_CUDA_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
# pip has put those wheels in its build environment.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE wheels)
list(APPEND roots ${wheels})
find_path(CUDA_HEADER_DIR cuda.h HINTS ${roots} PATH_SUFFIXES include REQUIRED)
find_path(NVRTC_HEADER_DIR nvrtc.h HINTS ${roots} PATH_SUFFIXES include REQUIRED)
get_filename_component(nvrtc_root ${NVRTC_HEADER_DIR} DIRECTORY)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDA_HEADER_DIR} ${NVRTC_HEADER_DIR})
