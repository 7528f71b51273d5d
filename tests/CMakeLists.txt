find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)
include(GoogleTest)

add_library(test_support STATIC support/system.cpp support/problems.cpp support/plans.cpp
            support/layouts.cpp support/blocks.cpp support/tensor_maps.cpp support/intrinsics.cpp
            support/numbers.cpp support/staged.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR} ../core/include)
target_compile_definitions(test_support PUBLIC PERMUTED_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           PERMUTED_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
target_link_libraries(test_support PUBLIC Boost::headers fmt::fmt)

# Second builds, so that what handles hostile input runs under the sanitizers.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
function(add_sanitized_library name)
  add_library(${name} STATIC ${ARGN})
  # The first build gives the warnings. With sanitizers, GCC sees faults that are not there.
  target_compile_options(${name} PRIVATE ${sanitizers} -O1 -g1 -w)
  target_link_options(${name} PUBLIC ${sanitizers})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

get_target_property(core_sources permuted_core SOURCES)
add_sanitized_library(sanitized_core ${core_sources})
target_include_directories(sanitized_core PUBLIC ${PROJECT_SOURCE_DIR} ../core/include)
target_link_libraries(sanitized_core PUBLIC Boost::headers fmt::fmt Threads::Threads)

add_subdirectory(fuzz)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE test_support ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 600 LABELS ${name})
endfunction()

add_test_program(unit_tests FOLDERS core plan emulator
                 LIBRARIES permuted_planning sanitized_core Boost::context nlohmann_json::nlohmann_json)
# Emulated kernels are loaded at run time, and call back into the program.
set_target_properties(unit_tests PROPERTIES ENABLE_EXPORTS ON)
set_source_files_properties(emulator/block.cpp emulator/machine.cpp emulator/tma.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)

add_library(daemon_support STATIC support/daemon.cpp support/execute.cpp)
target_compile_options(daemon_support PRIVATE -O0)
target_link_libraries(daemon_support PUBLIC test_support permuted_server)
add_dependencies(daemon_support permuted)

function(add_mock name source)
  add_library(${name} SHARED mocks/${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE cuda_headers)
  target_link_options(${name} PRIVATE LINKER:--build-id)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
endfunction()
add_mock(mock_cuda libcuda.cpp)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
foreach(build old new)
  add_mock(nvrtc_${build} libnvrtc.cpp)
  target_compile_definitions(nvrtc_${build} PRIVATE MOCK_BUILD="${build}")
endforeach()

# They link to the mock for its name, and load whichever driver the machine has.
foreach(name transpose reduce row_sums)
  add_executable(example_${name} ../examples/kernels/${name}.cpp)
  target_link_libraries(example_${name} PRIVATE libpermuted mock_cuda cuda_headers)
  set_target_properties(example_${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  configure_file(../examples/kernels/${name}.cu ${PROJECT_BINARY_DIR}/examples/${name}.cu COPYONLY)
  add_dependencies(daemon_support example_${name})
endforeach()

add_test_program(daemon_tests FOLDERS cache rpc client LIBRARIES daemon_support)
add_dependencies(daemon_tests mock_cuda nvrtc_old nvrtc_new)
add_test_program(gpu_tests FOLDERS gpu LIBRARIES daemon_support)

# The command line is tested against NumPy and einops, and the daemon by a client that shares no code
# with it, so both from Python.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/test_*.py fleet/test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "(.*)/(.*).py" "\\1.\\2" name ${script})
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env PERMUTED_BUILD=${PROJECT_BINARY_DIR}
           python3 -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  if(script MATCHES "^fleet/")
    set_tests_properties(${name} PROPERTIES LABELS daemon_tests TIMEOUT 900)
  endif()
endforeach()

# Those that need PyTorch or JAX run where dev has put them, and skip if it could not.
set(PERMUTED_FRAMEWORKS_PYTHON python3 CACHE STRING "A Python that has PyTorch and JAX")
file(GLOB scripts CONFIGURE_DEPENDS python/test_*.py)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  set(python $<IF:$<IN_LIST:${name},test_torch$<SEMICOLON>test_frameworks$<SEMICOLON>test_recipes>,${PERMUTED_FRAMEWORKS_PYTHON},python3>)
  add_test(NAME python.${name} COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
           ${python} -B -m pytest -q -rs -p no:cacheprovider ${script})
endforeach()

foreach(benchmark cache_scale calibrate latency second_process soak)
  add_executable(${benchmark} bench/${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE daemon_support)
endforeach()

add_dependencies(soak mock_cuda)
add_test(NAME soak COMMAND soak 32 20000)
set_tests_properties(soak PROPERTIES LABELS daemon_tests TIMEOUT 900)

# Built only so that they are checked.
add_library(checked_templates OBJECT emulator/host/templates.cpp)
target_include_directories(checked_templates PRIVATE emulator/host ../kernels_templates)
add_library(checked_example OBJECT ../examples/transpose/on_host.c)
target_link_libraries(checked_example PRIVATE libpermuted)
