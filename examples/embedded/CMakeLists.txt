# A program that builds permuted into itself, with no daemon.
cmake_minimum_required(VERSION 3.22)
project(embedded LANGUAGES C CXX)

include(FetchContent)
set(PERMUTED_DAEMON OFF)
# In your own project, give GIT_REPOSITORY and GIT_TAG.
FetchContent_Declare(permuted SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../..)
FetchContent_MakeAvailable(permuted)

add_executable(on_host ../transpose/on_host.c)
target_link_libraries(on_host PRIVATE permuted::permuted)
