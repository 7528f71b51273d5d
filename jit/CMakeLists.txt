file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels_templates/*.cuh)
list(JOIN templates "|" template_list)
add_custom_command(
  OUTPUT templates.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/kernels_templates
          -DFILES=${template_list} -DOUTPUT=templates.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  VERBATIM)

# From a Class to CUDA source. It needs only core, which is linked by whoever uses it.
add_folder_library(permuted_planning STATIC planner strategies codegen)
target_sources(permuted_planning PRIVATE templates.cpp)
target_link_libraries(permuted_planning PUBLIC core_headers)

add_folder_library(permuted_includes STATIC includes)
target_link_libraries(permuted_includes PUBLIC permuted_posix)

file(GLOB sources CONFIGURE_DEPENDS *.cpp nvrtc/*.cpp cache/*.cpp)
add_library(permuted_jit STATIC ${sources})
compile_by_folder(permuted_jit)
target_link_libraries(permuted_jit PUBLIC permuted_planning permuted_includes permuted_wire
                      cuda_headers OpenSSL::Crypto)
# NVRTC is looked for beside the headers that we built with, too.
target_compile_definitions(permuted_jit PRIVATE PERMUTED_BUILD_CUDA_ROOT="${nvrtc_root}")

add_executable(embed_built_in built_in/embed.cpp)
target_compile_options(embed_built_in PRIVATE -O0)
target_link_libraries(embed_built_in PRIVATE permuted_jit permuted_core)
