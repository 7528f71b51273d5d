#include "server/http/codec.hpp"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wire_format_lite.h>
#include <openssl/evp.h>

#include <boost/algorithm/string/predicate.hpp>

#include "core/base/error.hpp"
#include "core/base/json_limits.hpp"
#include "proto/wire/fault.hpp"

namespace permuted {
namespace {

namespace pb = google::protobuf;

// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
void refuse_unknown_fields(const pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
  if (!unknown.empty()) {
    reject(
        "body: field number {} of {} is unknown to this daemon (version {}), or has the wrong type",
        unknown.field(0).number(), std::string(message.GetTypeName()), PERMUTED_VERSION);
  }
  const pb::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const pb::FieldDescriptor* field = type.field(i);
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      if (reflection.HasField(message, field))
        refuse_unknown_fields(reflection.GetMessage(message, field));
      continue;
    }
    for (int j = 0; j < reflection.FieldSize(message, field); ++j)
      refuse_unknown_fields(reflection.GetRepeatedMessage(message, field, j));
  }
}

// Calls `visit` with the number and contents of each field that has a length, up to any damage.
template <class Visit>
void visit_long_fields(std::string_view message, const Visit& visit) {
  using Wire = pb::internal::WireFormatLite;
  pb::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(message.data()),
                                 static_cast<int>(message.size()));
  while (const std::uint32_t tag = input.ReadTag()) {
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return;
    visit(Wire::GetTagFieldNumber(tag), message.substr(input.CurrentPosition() - length, length));
  }
}

// Adds the values of a binary message to `count`, up to any damage. A packed list counts as a value
// for each byte.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the schema
void count_values(const pb::Descriptor& type, std::string_view message, Int& count) {
  using Wire = pb::internal::WireFormatLite;
  pb::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(message.data()),
                                 static_cast<int>(message.size()));
  while (const std::uint32_t tag = input.ReadTag()) {
    check_value_count("body", ++count);
    const int start = input.CurrentPosition();
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field == nullptr || Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return;
      // An unknown group is kept as a tree of values.
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP)
        count += input.CurrentPosition() - start;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return;
    if (field->is_packable()) count += length;
    if (field->message_type() != nullptr)
      count_values(*field->message_type(), message.substr(input.CurrentPosition() - length, length),
                   count);
  }
}

std::size_t inline_data_bytes(std::string_view request) {
  std::size_t total = 0;
  visit_long_fields(request, [&total](int number, std::string_view contents) {
    if (number == v1::ExecuteRequest::kInlineDataFieldNumber)
      visit_long_fields(contents, [&total](int, std::string_view data) { total += data.size(); });
  });
  return total;
}

// Every value has a comma, a quote or a bracket, and those are not counted.
std::size_t base64_bytes(std::string_view json) {
  const auto is_base64 = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '-' || c == '_' || c == '=' ||
           c == '\\';
  };
  return std::ranges::count_if(json, is_base64);
}

}  // namespace

std::optional<Encoding> encoding_of(std::string_view content_type) {
  const std::string_view name = content_type.substr(0, content_type.find_first_of("; "));
  for (const Encoding encoding : {Encoding::kProto, Encoding::kJson}) {
    if (boost::iequals(name, content_type_of(encoding))) return encoding;
  }
  return std::nullopt;
}

std::string_view content_type_of(Encoding encoding) {
  return encoding == Encoding::kProto ? "application/proto" : "application/json";
}

void decode(std::string_view body, Encoding encoding, pb::Message& message) {
  const auto type = [&] { return std::string(message.GetTypeName()); };
  if (encoding == Encoding::kProto) {
    Int values = 0;
    count_values(*message.GetDescriptor(), body, values);
    check_value_count("body", values);
    if (!message.ParseFromArray(body.data(), static_cast<int>(body.size())))
      reject("body: it is not a binary {}", type());
    return refuse_unknown_fields(message);
  }
  if (body.empty()) return;
  check_json_limits("body", body);
  const auto status = pb::util::JsonStringToMessage({body.data(), body.size()}, &message);
  if (status.ok()) return;
  std::string why(status.message());
  std::ranges::replace(why, '\n', ' ');
  reject("body: it is not a JSON {}: {}", type(), in_quotes(why));
}

std::size_t structure_bytes(std::string_view body, Encoding encoding) {
  return body.size() -
         (encoding == Encoding::kProto ? inline_data_bytes(body) : base64_bytes(body));
}

std::string encode(const pb::Message& message, Encoding encoding) {
  if (encoding == Encoding::kProto) return message.SerializeAsString();
  std::string text;
  if (!pb::util::MessageToJsonString(message, &text).ok())
    fail(Code::kInternal, "the reply cannot be written as JSON");
  return text + "\n";
}

SplitBody encode_split(v1::ExecuteResponse& response, Encoding encoding) {
  std::string data = std::exchange(*response.mutable_destination(), {});
  std::string head = encode(response, encoding);
  if (encoding == Encoding::kProto) {
    {
      pb::io::StringOutputStream stream(&head);
      pb::io::CodedOutputStream output(&stream);
      using Wire = pb::internal::WireFormatLite;
      Wire::WriteTag(v1::ExecuteResponse::kDestinationFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED,
                     &output);
      output.WriteVarint64(data.size());
    }
    return {std::move(head), std::move(data)};
  }
  constexpr std::string_view kEnd = "\"}\n";
  head.replace(head.rfind('}'), std::string::npos, R"(,"destination":")");
  std::string text(base64_size(std::ssize(data)) + kEnd.size(), '\0');
  const int written = EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                      reinterpret_cast<const unsigned char*>(data.data()),
                                      static_cast<int>(data.size()));
  text.replace(written, kEnd.size(), kEnd);
  return {std::move(head), std::move(text)};
}

std::string encode_error(const Error& error) { return encode(to_wire(error), Encoding::kJson); }

}  // namespace permuted
