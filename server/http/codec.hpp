// Message bodies, as Connect spells them.
#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <permuted/error.hpp>
#include <string>
#include <string_view>

namespace permuted {

enum class Encoding { kProto, kJson };

// Nothing for a content type that Connect's unary calls do not have.
std::optional<Encoding> encoding_of(std::string_view content_type);
std::string_view content_type_of(Encoding encoding);

// Refuses a malformed body, and any field that this build does not know: to ignore one would
// silently drop an option that the caller relies on.
void decode(std::string_view body, Encoding encoding, google::protobuf::Message& message);
// The bytes of an ExecuteRequest beside its data and texts. Decoding can make each of them many.
std::size_t structure_bytes(std::string_view body, Encoding encoding);

std::string encode(const google::protobuf::Message& message, Encoding encoding);

// Always JSON.
std::string encode_error(const Error& error);

}  // namespace permuted
