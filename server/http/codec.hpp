// Message bodies, as Connect spells them.
#pragma once

#include <google/protobuf/message.h>
#include <permuted/v1/kernel_service.pb.h>

#include <optional>
#include <permuted/error.hpp>
#include <string>
#include <string_view>

#include "core/base/integers.hpp"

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

constexpr Int base64_size(Int bytes) { return ceil_div(bytes, 3) * 4; }

// The two parts of one body.
struct SplitBody {
  std::string head;
  std::string tail;
};

// For a large result, which it takes out of the response. Protobuf would copy it up to five times.
SplitBody encode_split(v1::ExecuteResponse& response, Encoding encoding);

// Always JSON.
std::string encode_error(const Error& error);

}  // namespace permuted
