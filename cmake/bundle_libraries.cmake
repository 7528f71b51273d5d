# Copies into a wheel each library that `program` needs, but for those that every system has.
set(folder ${CMAKE_INSTALL_PREFIX}/permuted/lib)
set(system "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s)\\.so")
if(NOT is_portable)
  list(APPEND system "^libstdc\\+\\+\\.so")
endif()
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES ${system})
foreach(library IN LISTS libraries)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${folder}/${name})
  list(APPEND names ${name})
endforeach()

# An old system's C++ runtime is too old for the daemon. Under a name of its own, ours can be found
# by nothing else.
if(is_portable)
  set(own_runtime libstdc++-permuted.so.6)
  file(RENAME ${folder}/libstdc++.so.6 ${folder}/${own_runtime})
  list(TRANSFORM names REPLACE "^libstdc.*" ${own_runtime})
  foreach(name IN LISTS names ITEMS permuted)
    execute_process(COMMAND strip ${folder}/${name} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND patchelf --replace-needed libstdc++.so.6 ${own_runtime} ${folder}/${name}
                    COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND patchelf --force-rpath --set-rpath "$ORIGIN" ${folder}/${name}
                    COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  # The compiler adds its own folder to every run path.
  file(GLOB module ${folder}/../_native*.so)
  execute_process(COMMAND patchelf --remove-rpath ${folder}/libpermuted.so COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND patchelf --set-rpath "$ORIGIN/lib" ${module} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND patchelf --set-soname ${own_runtime} ${folder}/${own_runtime}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
