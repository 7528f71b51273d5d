file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels_templates/*.cuh)
list(JOIN templates "|" template_list)
add_custom_command(
  OUTPUT templates.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/kernels_templates
          -DFILES=${template_list} -DOUTPUT=templates.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  VERBATIM)

# From Class to CUDA source. It needs only core, which is linked by whoever uses it.
file(GLOB planning CONFIGURE_DEPENDS plan/*.cpp codegen/*.cpp)
add_library(permuted_planning STATIC ${planning} templates.cpp)
target_include_directories(permuted_planning PUBLIC ${PROJECT_SOURCE_DIR} ../core/include)
target_link_libraries(permuted_planning PUBLIC Boost::headers fmt::fmt)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)
# Its CMake package would also ask for an HTTP server and curl.
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)

file(GLOB serving CONFIGURE_DEPENDS compile/*.cpp cache/*.cpp execute/*.cpp rpc/*.cpp cli/*.cpp)
list(FILTER serving EXCLUDE REGEX "/main.cpp$")
add_library(permuted_server STATIC ${serving})
target_link_libraries(permuted_server PUBLIC permuted_planning permuted_client OpenSSL::Crypto
                      spdlog::spdlog nlohmann_json::nlohmann_json ${SECCOMP_LIBRARY}
                      ${HIREDIS_LIBRARY} ${PROMETHEUS_LIBRARY} ZLIB::ZLIB CLI11::CLI11)
# NVRTC is looked for beside the headers that we built with, too.
set_source_files_properties(compile/nvrtc.cpp PROPERTIES
                            COMPILE_DEFINITIONS PERMUTED_BUILD_CUDA_ROOT="${nvrtc_root}")

add_executable(permuted cli/main.cpp)
target_link_libraries(permuted PRIVATE permuted_server)
install(TARGETS permuted)
