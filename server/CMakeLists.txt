find_package(ZLIB REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)
find_library(NGHTTP2_LIBRARY nghttp2 REQUIRED)
# Its CMake package would also ask for an HTTP server and curl.
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)
find_path(PROMETHEUS_INCLUDE_DIR prometheus/counter.h REQUIRED)

add_folder_library(permuted_server STATIC base gpu workers remote_cache kernels service http)
target_link_libraries(permuted_server PUBLIC permuted_jit permuted_client
                      nlohmann_json::nlohmann_json ${SECCOMP_LIBRARY} ${HIREDIS_LIBRARY}
                      ${NGHTTP2_LIBRARY} grpc_proto ${PROMETHEUS_LIBRARY} ZLIB::ZLIB)
target_include_directories(permuted_server SYSTEM PUBLIC ${PROMETHEUS_INCLUDE_DIR})
if(PERMUTED_PORTABLE)
  # Its headers alone, which lie beside fmt's. Its target for that would link a shared fmt.
  target_compile_definitions(permuted_server PUBLIC SPDLOG_FMT_EXTERNAL)
else()
  target_link_libraries(permuted_server PUBLIC spdlog::spdlog)
endif()
