find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

# Commands spend their time in other libraries, so they are built to compile quickly.
add_folder_library(permuted_commands STATIC commands formats flags)
target_compile_options(permuted_commands PRIVATE -O0)
target_link_libraries(permuted_commands PUBLIC permuted_server CLI11::CLI11 tomlplusplus::tomlplusplus)

add_executable(permuted main.cpp)
target_link_libraries(permuted PRIVATE permuted_commands)
install(TARGETS permuted)
