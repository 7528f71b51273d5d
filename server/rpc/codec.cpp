#include "server/rpc/codec.hpp"

#include <google/protobuf/util/json_util.h>

#include <boost/algorithm/string/predicate.hpp>

#include "client/wire.hpp"
#include "core/error.hpp"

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
    if (!message.ParseFromArray(body.data(), static_cast<int>(body.size())))
      reject("body: it is not a binary {}", type());
    return refuse_unknown_fields(message);
  }
  if (body.empty()) return;
  const auto status = pb::util::JsonStringToMessage({body.data(), body.size()}, &message);
  if (status.ok()) return;
  std::string why(status.message());
  std::ranges::replace(why, '\n', ' ');
  reject("body: it is not a JSON {}: {}", type(), in_quotes(why));
}

std::string encode(const pb::Message& message, Encoding encoding) {
  if (encoding == Encoding::kProto) return message.SerializeAsString();
  std::string text;
  if (!pb::util::MessageToJsonString(message, &text).ok())
    fail(Code::kInternal, "the reply cannot be written as JSON");
  return text + "\n";
}

std::string encode_error(const Error& error) { return encode(to_wire(error), Encoding::kJson); }

}  // namespace permuted
