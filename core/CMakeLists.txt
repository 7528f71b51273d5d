# Other libraries take only these, so that tests can link them with a sanitized build of core.
add_library(core_headers INTERFACE)
target_include_directories(core_headers INTERFACE ${PROJECT_SOURCE_DIR} include ../kernels_templates)
target_link_libraries(core_headers INTERFACE Boost::headers Threads::Threads
                      $<IF:$<BOOL:${PERMUTED_PORTABLE}>,fmt::fmt-header-only,fmt::fmt>)

add_folder_library(permuted_core STATIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(permuted_core PUBLIC core_headers)
