file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(permuted_core STATIC ${sources})
target_include_directories(permuted_core PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(permuted_core PUBLIC Boost::headers fmt::fmt Threads::Threads)
