find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)
include(GoogleTest)

add_folder_library(test_support STATIC support/cases)
target_sources(test_support PRIVATE support/system.cpp)
target_compile_definitions(test_support PUBLIC PERMUTED_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           PERMUTED_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
target_link_libraries(test_support PUBLIC core_headers)

# Second builds, so that what handles hostile input runs under the sanitizers.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
function(add_sanitized_library name)
  add_library(${name} STATIC ${ARGN})
  # The first build gives the warnings. With sanitizers, GCC sees faults that are not there.
  target_compile_options(${name} PRIVATE ${sanitizers} -O1 -g1 -w)
  target_link_options(${name} PUBLIC ${sanitizers})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  compile_by_folder(${name})
endfunction()

get_target_property(core_sources permuted_core SOURCES)
add_sanitized_library(sanitized_core ${core_sources})
target_link_libraries(sanitized_core PUBLIC core_headers core_vectors)

add_subdirectory(fuzz)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_executable(${name} ${sources})
  compile_by_folder(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE test_support ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 600 LABELS ${name})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(emulator OBJECT ${sources})
compile_by_folder(emulator)
target_link_libraries(emulator PUBLIC test_support Boost::context GTest::gtest)

add_test_program(unit_tests FOLDERS core jit/planner kernels_templates
                 LIBRARIES emulator permuted_planning sanitized_core nlohmann_json::nlohmann_json)
# Emulated kernels are loaded at run time, and call back into the program.
set_target_properties(unit_tests PROPERTIES ENABLE_EXPORTS ON)

# It links nothing of the client or the daemon, which shows that jit/ stands alone.
add_test_program(jit_tests FOLDERS jit LIBRARIES permuted_jit)

add_library(daemon_support STATIC support/daemon.cpp support/execute.cpp support/grpc_call.cpp)
target_compile_options(daemon_support PRIVATE -O0)
target_link_libraries(daemon_support PUBLIC test_support permuted_commands)
add_dependencies(daemon_support permuted)

function(add_mock name source)
  add_library(${name} SHARED mocks/${source})
  target_link_libraries(${name} PRIVATE core_headers cuda_headers)
  target_link_options(${name} PRIVATE LINKER:--build-id)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
endfunction()
add_mock(mock_cuda libcuda.cpp)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
foreach(build old new 12)
  add_mock(nvrtc_${build} libnvrtc.cpp)
  target_compile_definitions(nvrtc_${build} PRIVATE MOCK_BUILD="${build}")
endforeach()

# They link to the mock for its name, and load whichever driver the machine has.
foreach(path kernels/transpose kernels/reduce kernels/row_sums cutensor/port)
  cmake_path(GET path FILENAME name)
  add_executable(example_${name} ../examples/${path}.cpp)
  target_link_libraries(example_${name} PRIVATE libpermuted mock_cuda cuda_headers)
  set_target_properties(example_${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  if(path MATCHES ^kernels/)
    configure_file(../examples/${path}.cu ${PROJECT_BINARY_DIR}/examples/${name}.cu COPYONLY)
  endif()
  add_dependencies(daemon_support example_${name})
endforeach()

add_test_program(daemon_tests FOLDERS proto client server surfaces LIBRARIES daemon_support)
add_dependencies(daemon_tests mock_cuda nvrtc_old nvrtc_new nvrtc_12)
add_test_program(gpu_tests FOLDERS gpu LIBRARIES daemon_support)

# The command line is tested against NumPy and einops, and the daemon by a client that shares no code
# with it, so both from Python.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cli/test_*.py
     server/*/test_*.py surfaces/test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "^(server/)?(.*)/(.*).py" "\\2.\\3" name ${script})
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env PERMUTED_BUILD=${PROJECT_BINARY_DIR}
           python3 -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  if(script MATCHES "/fleet/")
    set_tests_properties(${name} PROPERTIES LABELS daemon_tests TIMEOUT 900)
  endif()
endforeach()

# Those that need PyTorch or JAX run where dev has put them, and skip if it could not.
set(PERMUTED_FRAMEWORKS_PYTHON python3 CACHE STRING "A Python that has PyTorch and JAX")
file(GLOB scripts CONFIGURE_DEPENDS client/python/test_*.py)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  set(python python3)
  if(name MATCHES "^test_(torch|accelerate|frameworks|recipes)")
    set(python ${PERMUTED_FRAMEWORKS_PYTHON})
  endif()
  add_test(NAME python.${name} COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
           ${python} -B -m pytest -q -rs -p no:cacheprovider ${script})
endforeach()

# Built only so that they are checked.
add_library(checked_templates OBJECT emulator/host/templates.cpp)
target_include_directories(checked_templates PRIVATE emulator/host ../kernels_templates)
add_library(checked_example OBJECT ../examples/transpose/on_host.c)
target_link_libraries(checked_example PRIVATE libpermuted)
add_library(checked_programs OBJECT surfaces/programs/users.c surfaces/programs/users.cpp)
target_link_libraries(checked_programs PRIVATE libpermuted)
