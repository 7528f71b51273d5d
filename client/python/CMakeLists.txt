find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS ${sources})
target_compile_definitions(_native PRIVATE PERMUTED_VERSION="${PROJECT_VERSION}")
# For the tables of fields and operands, which are headers alone.
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_native PRIVATE libpermuted ${CMAKE_DL_LIBS})
compile_by_folder(_native)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# In a build tree, python/ holds the package as a wheel would: links to its files, and lib/.
set(package ${PROJECT_BINARY_DIR}/python/permuted)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package}/lib)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/permuted permuted/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/permuted/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
set(beside_package _permuted_autostart.py permuted.pth)
foreach(entry IN LISTS beside_package)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${package}/../${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/permuted ${package}/lib/permuted SYMBOLIC)

if(SKBUILD)
  # Unlike a run path, this older kind also serves the bundled libraries' own needs.
  set_target_properties(permuted libpermuted PROPERTIES INSTALL_RPATH $ORIGIN)
  target_link_options(permuted PRIVATE LINKER:--disable-new-dtags)
  target_link_options(libpermuted PRIVATE LINKER:--disable-new-dtags)
  # A wheel holds no links, so the library goes by one name.
  set_property(TARGET libpermuted PROPERTY VERSION)
  set_property(TARGET libpermuted PROPERTY SOVERSION)
  install(TARGETS _native DESTINATION permuted COMPONENT wheel)
  install(FILES ${beside_package} DESTINATION . COMPONENT wheel)
  install(TARGETS permuted libpermuted DESTINATION permuted/lib COMPONENT wheel)
  install(CODE "set(program $<TARGET_FILE:permuted>)" COMPONENT wheel)
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/bundle_libraries.cmake COMPONENT wheel)
endif()
