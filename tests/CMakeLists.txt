find_package(GTest REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)
include(GoogleTest)

add_library(test_support STATIC support/system.cpp support/problems.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR} ../core/include)
target_compile_definitions(test_support PUBLIC PERMUTED_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           PERMUTED_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
target_link_libraries(test_support PUBLIC Boost::headers fmt::fmt)

# A second build of core, so that its arithmetic on hostile input runs under the sanitizers.
get_target_property(core_sources permuted_core SOURCES)
add_library(sanitized_core STATIC ${core_sources})
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(sanitized_core PRIVATE ${sanitizers} -O1 -g1)
target_link_options(sanitized_core PUBLIC ${sanitizers})
target_include_directories(sanitized_core PUBLIC ${PROJECT_SOURCE_DIR} ../core/include)
target_link_libraries(sanitized_core PUBLIC Boost::headers fmt::fmt Threads::Threads)
set_target_properties(sanitized_core PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

function(add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE test_support ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
endfunction()

add_test_program(unit_tests FOLDERS core plan emulator
                 LIBRARIES permuted_planning sanitized_core Boost::context)
# Emulated kernels are loaded at run time, and call back into the program.
set_target_properties(unit_tests PROPERTIES ENABLE_EXPORTS ON)
set_source_files_properties(emulator/machine.cpp PROPERTIES COMPILE_OPTIONS -O2)

add_executable(calibrate bench/calibrate.cpp)
target_link_libraries(calibrate PRIVATE permuted_server)
