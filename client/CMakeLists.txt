# The daemon and the tests link these objects directly. Users get them as one shared library that
# exports only its public API.
set(folders api cuda sources tiers transfer)
if(PERMUTED_DAEMON)
  list(APPEND folders transport)
endif()
add_folder_library(permuted_client_objects OBJECT ${folders})
# Sanitizers see leaks and races inside NVRTC, which must not fail the build.
add_custom_command(
  OUTPUT built_in_images.cpp
  COMMAND ${CMAKE_COMMAND} -E env --unset=PERMUTED_NVRTC ASAN_OPTIONS=detect_leaks=0
          TSAN_OPTIONS=report_bugs=0
          $<TARGET_FILE:embed_built_in> built_in_images.cpp
  DEPENDS embed_built_in
  VERBATIM)
add_library(built_in_images STATIC built_in_images.cpp)
target_include_directories(built_in_images PRIVATE ${PROJECT_SOURCE_DIR})
file(RELATIVE_PATH bin_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(permuted_client_objects PUBLIC PERMUTED_VERSION="${PROJECT_VERSION}"
                           PRIVATE PERMUTED_BIN_FROM_LIB="${bin_from_lib}"
                                   PERMUTED_HAS_DAEMON=$<BOOL:${PERMUTED_DAEMON}>)
target_include_directories(permuted_client_objects PUBLIC include)
target_link_libraries(permuted_client_objects PUBLIC permuted_jit)

if(PERMUTED_DAEMON)
  target_link_libraries(permuted_client_objects PUBLIC OpenSSL::SSL)
endif()

add_library(permuted_client STATIC)
target_link_libraries(permuted_client PUBLIC permuted_client_objects built_in_images)

# All of core, since the client itself does not use every public function of it.
add_library(libpermuted SHARED $<TARGET_OBJECTS:permuted_core>)
add_library(permuted::permuted ALIAS libpermuted)
target_link_libraries(libpermuted PRIVATE permuted_client_objects built_in_images)
# A thread that fetches kernels may still be running its code.
target_link_options(libpermuted PRIVATE LINKER:-z,nodelete)
target_link_options(libpermuted PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(libpermuted INTERFACE cxx_std_17)
target_include_directories(libpermuted INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/core/include>"
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Any release may change the binary interface, so a program that was built for another must not load.
set_target_properties(libpermuted PROPERTIES OUTPUT_NAME permuted EXPORT_NAME permuted
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/permuted)
write_basic_package_version_file(permutedConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS libpermuted EXPORT permuted)
install(EXPORT permuted FILE permutedConfig.cmake NAMESPACE permuted:: DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/permutedConfigVersion.cmake DESTINATION ${package_dir})
install(DIRECTORY include/ ../core/include/ ../kernels_templates/permuted TYPE INCLUDE)
install(FILES ../proto/permuted/v1/kernel_service.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/permuted/v1)
