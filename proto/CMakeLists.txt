function(add_proto_library name)
  list(TRANSFORM ARGN APPEND .proto OUTPUT_VARIABLE inputs)
  list(TRANSFORM ARGN APPEND .pb.cc OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN APPEND .pb.h OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${inputs}
    DEPENDS ${inputs}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(${name} STATIC ${sources} ${headers})
  target_compile_options(${name} PRIVATE -w -O1)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

add_proto_library(permuted_proto permuted/v1/kernel_service permuted/internal/messages)
# Not for libpermuted: a program that also links gRPC would register these names twice.
if(PERMUTED_DAEMON)
  add_proto_library(grpc_proto grpc/health grpc/reflection)
endif()

add_folder_library(permuted_wire STATIC wire)
target_link_libraries(permuted_wire PUBLIC permuted_core permuted_proto)
