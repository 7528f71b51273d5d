// Each field of core/request/fields.hpp goes to the message's field of the same name. A field that
// has its default is left out, so an older daemon refuses only the options that are really used.
#include "proto/wire/problem.hpp"

#include "core/base/dtype.hpp"
#include "core/base/error.hpp"
#include "proto/wire/reflection.hpp"

namespace permuted {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Looking a field up by name would be most of the cost of a conversion.
template <class Struct, class Field>
const FieldDescriptor* descriptor_of(const Struct& object, const Field& field,
                                     const Message& message) {
  static const auto kDescriptors = [&] {
    std::vector<const FieldDescriptor*> all;
    for (const Field& each : fields_of(object))
      all.push_back(field_named(*message.GetDescriptor(), each.name));
    return all;
  }();
  return kDescriptors[&field - fields_of(object).data()];
}

template <class Struct>
void write_fields(const Struct& object, Message& message);
template <class Struct>
void read_fields(const Message& message, Struct& object);

struct FieldWriter {
  Message* message;
  const FieldDescriptor* field;
  const google::protobuf::Reflection& reflection = *message->GetReflection();

  void write(bool value) const { reflection.SetBool(message, field, value); }
  void write(std::int64_t value) const { reflection.SetInt64(message, field, value); }
  void write(double value) const { reflection.SetDouble(message, field, value); }
  void write(const std::string& value) const { reflection.SetString(message, field, value); }
  void write(const Pages& pages) const {
    write_fields(pages, *reflection.MutableMessage(message, field));
  }

  // An alignment of zero promises less in a message than in a struct.
  void write(Operand operand) const {
    constexpr Int kFreshAlignment = 256;
    if (!operand.dtype.empty() && operand.alignment == 0) operand.alignment = kFreshAlignment;
    if (operand.value || !operand.dtype.empty())
      write_fields(operand, *reflection.MutableMessage(message, field));
  }

  void write(const Integers& values) const {
    for (const std::int64_t value : values) reflection.AddInt64(message, field, value);
  }

  void write(const std::vector<Evaluation::Input>& inputs) const {
    for (const auto& input : inputs) write_fields(input, *reflection.AddMessage(message, field));
  }

  void write(const AxisSizes& sizes) const {
    for (const auto& [name, extent] : sizes) {
      Message* entry = reflection.AddMessage(message, field);
      entry->GetReflection()->SetString(entry, field->message_type()->map_key(), name);
      entry->GetReflection()->SetInt64(entry, field->message_type()->map_value(), extent);
    }
  }

  template <class Value>
  void write(const std::optional<Value>& value) const {
    if (value) write(*value);
  }
};

struct FieldReader {
  const Message& message;
  const FieldDescriptor* field;
  const google::protobuf::Reflection& reflection = *message.GetReflection();

  void read(bool& value) const { value = reflection.GetBool(message, field); }
  void read(std::int64_t& value) const { value = reflection.GetInt64(message, field); }
  void read(double& value) const { value = reflection.GetDouble(message, field); }
  void read(std::string& value) const { value = reflection.GetString(message, field); }
  void read(Pages& pages) const { read_fields(reflection.GetMessage(message, field), pages); }

  void read(Operand& operand) const {
    read_fields(reflection.GetMessage(message, field), operand);
    if (!operand.dtype.empty() && operand.alignment == 0)
      operand.alignment = parse_dtype(operand.dtype).bytes;
  }

  void read(Integers& values) const {
    values.resize(reflection.FieldSize(message, field));
    for (int i = 0; i < std::ssize(values); ++i)
      values[i] = reflection.GetRepeatedInt64(message, field, i);
  }

  void read(std::vector<Evaluation::Input>& inputs) const {
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      read_fields(reflection.GetRepeatedMessage(message, field, i), inputs.emplace_back());
  }

  void read(AxisSizes& sizes) const {
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      const Message& entry = reflection.GetRepeatedMessage(message, field, i);
      sizes[entry.GetReflection()->GetString(entry, field->message_type()->map_key())] =
          entry.GetReflection()->GetInt64(entry, field->message_type()->map_value());
    }
  }

  template <class Value>
  void read(std::optional<Value>& value) const {
    read(value.emplace());
  }
};

template <class Struct>
void write_fields(const Struct& object, Message& message) {
  static const Struct kDefaults;
  for (const auto& field : fields_of(object)) {
    const auto write = [&]<class Value>(Value Struct::*member) {
      // Protobuf leaves out zeros itself, but a switch may be on by default.
      if constexpr (std::is_same_v<Value, bool>) {
        if (object.*member == kDefaults.*member) return;
      }
      FieldWriter{&message, descriptor_of(object, field, message)}.write(object.*member);
    };
    std::visit(write, field.member);
  }
}

template <class Struct>
void read_fields(const Message& message, Struct& object) {
  for_each_field(object, [&](const auto& field, auto& value) {
    const FieldReader reader{message, descriptor_of(object, field, message)};
    if (!reader.field->has_presence() || reader.reflection.HasField(message, reader.field))
      reader.read(value);
  });
}

template <class Wire>
std::optional<Quantizing> quantizing_in(const Wire& message) {
  Quantizing quantizing{.dequantizes = message.dequantizes()};
  if constexpr (requires { message.alignments(); })
    quantizing.alignments.insert(message.alignments().begin(), message.alignments().end());
  if (!message.has_quantization()) {
    if (quantizing.dequantizes || !quantizing.alignments.empty())
      reject("quantization: it is missing, but dequantizes or alignments is set");
    return std::nullopt;
  }
  if (message.has_problem() || message.has_evaluation())
    reject("quantization: give either it or a problem or an evaluation, not both");
  quantizing.quantization = permuted::from_wire(message.quantization());
  return quantizing;
}

}  // namespace

v1::Problem to_wire(const Permutation& permutation) {
  v1::Problem problem;
  write_fields(permutation, problem);
  return problem;
}

Permutation from_wire(const v1::Problem& problem) {
  Permutation permutation;
  read_fields(problem, permutation);
  return permutation;
}

v1::Evaluation to_wire(const Evaluation& evaluation) {
  v1::Evaluation message;
  write_fields(evaluation, message);
  return message;
}

Evaluation from_wire(const v1::Evaluation& message) {
  Evaluation evaluation;
  read_fields(message, evaluation);
  return evaluation;
}

v1::Quantization to_wire(const Quantization& quantization) {
  v1::Quantization message;
  write_fields(quantization, message);
  return message;
}

Quantization from_wire(const v1::Quantization& message) {
  Quantization quantization;
  read_fields(message, quantization);
  return quantization;
}

template <class Wire>
void write_request(const Request& request, Wire& message) {
  if (const auto* permutation = std::get_if<Permutation>(&request)) {
    *message.mutable_problem() = to_wire(*permutation);
  } else if (const auto* evaluation = std::get_if<Evaluation>(&request)) {
    *message.mutable_evaluation() = to_wire(*evaluation);
  } else if constexpr (requires { message.quantization(); }) {
    const auto& [quantization, dequantizes, alignments] = std::get<Quantizing>(request);
    *message.mutable_quantization() = to_wire(quantization);
    message.set_dequantizes(dequantizes);
    if constexpr (requires { message.alignments(); })
      message.mutable_alignments()->insert(alignments.begin(), alignments.end());
  }
}

template <class Wire>
Request request_in(const Wire& message) {
  if constexpr (requires { message.quantization(); }) {
    if (std::optional<Quantizing> quantizing = quantizing_in(message))
      return *std::move(quantizing);
  }
  if (!message.has_evaluation()) return from_wire(message.problem());
  if (message.has_problem()) reject("evaluation: give either it or a problem, not both");
  return from_wire(message.evaluation());
}

template void write_request(const Request&, v1::GetKernelRequest&);
template void write_request(const Request&, v1::ExecuteRequest&);
template void write_request(const Request&, v1::ExplainRequest&);
template void write_request(const Request&, v1::TuneRequest&);
template Request request_in(const v1::GetKernelRequest&);
template Request request_in(const v1::ExecuteRequest&);
template Request request_in(const v1::ExplainRequest&);
template Request request_in(const v1::TuneRequest&);

}  // namespace permuted
