foreach(benchmark cache_scale calls latency second_process soak)
  add_executable(${benchmark} ${benchmark}.cpp)
  target_link_libraries(${benchmark} PRIVATE daemon_support)
endforeach()

add_executable(calibrate calibrate/main.cpp calibrate/sampling.cpp calibrate/trial.cpp)
target_link_libraries(calibrate PRIVATE daemon_support)

add_dependencies(soak mock_cuda)
add_test(NAME soak COMMAND soak 32 20000)
set_tests_properties(soak PROPERTIES LABELS daemon_tests TIMEOUT 900)
