set(protos permuted/v1/kernel_service permuted/internal/messages)
list(TRANSFORM protos APPEND .proto OUTPUT_VARIABLE inputs)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM protos APPEND .pb.h OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${inputs}
  DEPENDS ${inputs}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(permuted_proto STATIC ${sources} ${headers})
target_compile_options(permuted_proto PRIVATE -w -O1)
target_include_directories(permuted_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(permuted_proto PUBLIC protobuf::libprotobuf)
set_target_properties(permuted_proto PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_folder_library(permuted_wire STATIC wire)
target_link_libraries(permuted_wire PUBLIC permuted_core permuted_proto)
