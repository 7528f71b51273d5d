# Other libraries take only these, so that tests can link them with a sanitized build of core.
add_library(core_headers INTERFACE)
target_include_directories(core_headers INTERFACE ${PROJECT_SOURCE_DIR} include ../kernels_templates)
target_link_libraries(core_headers INTERFACE Boost::headers Threads::Threads
                      $<IF:$<BOOL:${PERMUTED_PORTABLE}>,fmt::fmt-header-only,fmt::fmt>)

# Highway includes each of these once for every instruction set, so they cannot share a unit. Every
# build of core takes the same objects, since sanitizers would keep these loops from being vectorised.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)
add_library(core_vectors STATIC cpu/vectors/nodes.cpp cpu/vectors/moves.cpp cpu/vectors/blocks.cpp)
target_include_directories(core_vectors SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
target_link_libraries(core_vectors PRIVATE core_headers ${HIGHWAY_LIBRARY})
target_compile_options(core_vectors PRIVATE -O3 -fno-math-errno -fno-trapping-math)
# Old x86 CPUs take the plain loops, and the code needs vectors whose size is known.
target_compile_definitions(core_vectors PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(permuted_core STATIC ${sources})
compile_by_folder(permuted_core)
target_link_libraries(permuted_core PUBLIC core_headers core_vectors)
