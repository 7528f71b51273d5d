#include "server/http/grpc_reflection.hpp"

#include <google/protobuf/descriptor.pb.h>
#include <grpc/health.pb.h>
#include <permuted/v1/kernel_service.pb.h>

#include <permuted/error.hpp>

namespace permuted {

using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

ServerReflectionResponse reflect(const ServerReflectionRequest& request) {
  // None imports another, and none has extensions.
  const std::array files{v1::Problem::descriptor()->file(),
                         grpc::health::v1::HealthCheckRequest::descriptor()->file(),
                         ServerReflectionRequest::descriptor()->file()};
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const std::string& extended = request.all_extension_numbers_of_type();
  const google::protobuf::FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(extended + request.file_containing_symbol());

  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const auto* each : files)
      response.mutable_list_services_response()->add_service()->set_name(
          std::string(each->service(0)->full_name()));
  } else if (std::ranges::count(files, file) == 0) {
    response.mutable_error_response()->set_error_code(static_cast<int>(Code::kNotFound));
    response.mutable_error_response()->set_error_message("this daemon has no such file or name");
  } else if (!extended.empty()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(extended);
  } else {
    google::protobuf::FileDescriptorProto description;
    file->CopyTo(&description);
    file->CopyJsonNameTo(&description);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        description.SerializeAsString());
  }
  return response;
}

}  // namespace permuted
