# Copies into a wheel each library that `program` needs, but for those that every system has.
set(folder ${CMAKE_INSTALL_PREFIX}/permuted/lib)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
foreach(library IN LISTS libraries)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${folder}/${name})
endforeach()

# conda-forge's compiler adds its own folder to every run path.
if(is_portable)
  file(GLOB module ${folder}/../_native*.so)
  file(GLOB others ${folder}/*)
  execute_process(COMMAND patchelf --set-rpath "$ORIGIN/lib" ${module} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND patchelf --force-rpath --set-rpath "$ORIGIN" ${others} COMMAND_ERROR_IS_FATAL ANY)
endif()
