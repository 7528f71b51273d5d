// Finding a message's fields by the names in core/request/.
#pragma once

#include <google/protobuf/message.h>

#include <string_view>

namespace permuted {

// Throws if the message has no such field, which is a fault in the schema.
const google::protobuf::FieldDescriptor* field_named(const google::protobuf::Descriptor& type,
                                                     std::string_view name);

}  // namespace permuted
