set(parsers posix/posix proto/wire/fault proto/wire/launch proto/wire/problem proto/wire/kernel_config
    proto/wire/reflection jit/cache/entry jit/cache/key jit/cache/tuning_record jit/includes/includes
    jit/includes/directives jit/nvrtc/standard_headers
    jit/nvrtc/compilation cli/formats/npy cli/formats/text server/gpu/execute_data
    server/http/codec server/http/gzip server/service/tensor_maps)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
add_sanitized_library(sanitized_parsers ${parsers})
target_compile_definitions(sanitized_parsers PRIVATE PERMUTED_VERSION="${PROJECT_VERSION}")
target_include_directories(sanitized_parsers PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(sanitized_parsers PUBLIC permuted_planning sanitized_core permuted_proto
                      cuda_headers OpenSSL::Crypto ZLIB::ZLIB)

add_library(fuzz_targets STATIC targets.cpp)
target_compile_options(fuzz_targets PRIVATE -O0)
target_link_libraries(fuzz_targets PUBLIC sanitized_parsers)

add_executable(fuzz_tests seeded_test.cpp)
target_compile_options(fuzz_tests PRIVATE -O0)
target_link_libraries(fuzz_tests PRIVATE test_support fuzz_targets GTest::gtest_main)
gtest_discover_tests(fuzz_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)

# Only Clang has libFuzzer. With another compiler its entry is built just to be checked.
add_library(fuzz_entry OBJECT libfuzzer.cpp)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_entry)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
