add_folder_library(permuted_posix STATIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(permuted_posix PUBLIC permuted_core ${CMAKE_DL_LIBS})
