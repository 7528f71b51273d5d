cmake_minimum_required(VERSION 3.22)
project(permuted VERSION 0.1.0 LANGUAGES C CXX)

option(PERMUTED_TESTS "Build the tests and benchmarks" OFF)
option(PERMUTED_PYTHON "Build the Python package into python/" OFF)
option(PERMUTED_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# One folder, so that the library and the tests find the daemon beside them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Fields left out of a designated initialiser are meant to take their defaults.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${PERMUTED_WERROR}>:-Werror>)
# GCC 12 sees overruns that cannot happen in Boost's small_vector and in std::string.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overread;-Wno-restrict>")
# It also takes each source of a folder's unit for a header, which should have no private types.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG)
if(NOT Boost_FOUND)
  message(FATAL_ERROR "Boost 1.81 or later was not found. On Debian or Ubuntu, './dev setup' in a "
                      "checkout installs all that the build needs.")
endif()
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
include(cmake/cuda_headers.cmake)
include(cmake/unity.cmake)

add_subdirectory(core)
add_subdirectory(posix)
add_subdirectory(proto)
add_subdirectory(jit)
add_subdirectory(client)
add_subdirectory(server)
if(PERMUTED_PYTHON)
  add_subdirectory(client/python)
endif()
if(PERMUTED_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
