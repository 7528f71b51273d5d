#include "proto/wire/reflection.hpp"

#include "core/base/error.hpp"

namespace permuted {

const google::protobuf::FieldDescriptor* field_named(const google::protobuf::Descriptor& type,
                                                     std::string_view name) {
  const google::protobuf::FieldDescriptor* field = type.FindFieldByName(std::string(name));
  if (field == nullptr)
    fail(Code::kInternal, "{} has no field {}", std::string(type.full_name()), name);
  return field;
}

}  // namespace permuted
