# Most of a file's compile time goes to headers and templates that its neighbours need too. So each
# folder of a target is compiled as one unit, and private names must be unique within a folder.
option(PERMUTED_UNITY "Compile each folder as one unit" ON)

function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder ${source} DIRECTORY)
    if(IS_ABSOLUTE ${source})
      file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PERMUTED_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# A library of all the sources under some folders.
function(add_folder_library name kind)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} ${kind} ${sources})
  compile_by_folder(${name})
endfunction()
