// The handlers that XLA calls under jax.jit. _frameworks/jax_traced.py makes the calls.
#include <numeric>
#include <span>

#include "bindings.hpp"
#include "core/request/quantization_fields.hpp"
#include "xla_abi.hpp"

namespace permuted::python {
namespace {

// Set before XLA learns of its handler, and never freed.
const Client* xla_client = nullptr;

template <class Value>
const Value& attribute_of(const xla::CallFrame& frame, std::string_view name) {
  for (std::int64_t i = 0; i < frame.attributes.count; ++i) {
    const xla::Text& key = *frame.attributes.names[i];
    if (std::string_view(key.data, key.size) == name)
      return *static_cast<const Value*>(frame.attributes.values[i]);
  }
  throw Error(Code::kInvalidArgument, "the call has no attribute " + std::string(name));
}

std::string text_in(const xla::CallFrame& frame, std::string_view name) {
  const auto& text = attribute_of<xla::Text>(frame, name);
  return {text.data, text.size};
}

template <class Number>
std::span<const Number> numbers_in(const xla::CallFrame& frame, std::string_view name) {
  const auto& array = attribute_of<xla::Array>(frame, name);
  return {static_cast<const Number*>(array.data), array.size};
}

Operand factor_in(const xla::CallFrame& frame, std::string_view name) {
  const std::span<const double> numbers = numbers_in<double>(frame, name);
  return {numbers.empty() ? std::nullopt : std::optional(numbers.front())};
}

// vmap puts further axes in front, which keep their places.
Permutation permutation_in(const xla::CallFrame& frame) {
  const xla::Buffer& source = *frame.arguments.items[0];
  const std::span<const std::int64_t> own_axes = numbers_in<std::int64_t>(frame, "axes");
  const std::int64_t batch_axes = source.rank - std::ssize(own_axes);
  std::vector<std::int64_t> axes(batch_axes);
  std::iota(axes.begin(), axes.end(), 0);
  for (const std::int64_t axis : own_axes) axes.push_back(batch_axes + axis);
  return {.dtype = text_in(frame, "dtype"),
          .shape = {source.shape, source.shape + source.rank},
          .axes = std::move(axes),
          .destination_dtype = text_in(frame, "destination_dtype"),
          .scale = factor_in(frame, "scale"),
          .bias = factor_in(frame, "bias"),
          .saturates = text_in(frame, "overflow") == "saturate"};
}

struct XlaCall {
  Request request;
  Addresses addresses;
};

XlaCall permute_in(const xla::CallFrame& frame) {
  return {permutation_in(frame), {frame.results.items[0]->data, frame.arguments.items[0]->data}};
}

// The attribute "parts" numbers the arguments and then the results, as PartId does.
XlaCall quantize_in(const xla::CallFrame& frame) {
  const bool dequantizes = text_in(frame, "task") == "dequantize";
  const xla::Buffer& values = *(dequantizes ? frame.results : frame.arguments).items[0];
  Addresses pointers;
  std::int64_t index = 0;
  for (const std::int64_t part : numbers_in<std::int64_t>(frame, "parts")) {
    const bool is_argument = index < frame.arguments.count;
    const xla::Buffer* buffer = is_argument ? frame.arguments.items[index]
                                            : frame.results.items[index - frame.arguments.count];
    pointers.set(static_cast<OperandId>(part), buffer->data);
    ++index;
  }
  const auto is_set = [&](std::string_view name) { return text_in(frame, name) == "True"; };
  const auto given = [&](std::string_view name) {
    return text_in(frame, "given") == name ? Operand{.dtype = "float32"} : Operand{};
  };
  const Quantization quantization{.recipe = text_in(frame, "recipe"),
                                  .dtype = text_in(frame, "dtype"),
                                  .shape = {values.shape, values.shape + values.rank},
                                  .rows = is_set("rows"),
                                  .columns = is_set("columns"),
                                  .element_dtype = text_in(frame, "element_dtype"),
                                  .scale_layout = text_in(frame, "scale_layout"),
                                  .power_of_two = is_set("power_of_two"),
                                  .rounding = text_in(frame, "rounding"),
                                  .scale = given("scale"),
                                  .maximum = given("maximum")};
  return {Quantizing{quantization, dequantizes}, pointers};
}

// A load waits for the GPU's work, which may be a collective that waits for this very replica. So
// kernels are loaded in the stage before, at whose end XLA's replicas wait for each other.
void run_on_gpu(const xla::CallFrame& frame, const XlaCall& call, Stream stream) {
  const auto run =
      frame.stage == xla::kInitializeStage ? for_python::load_ahead : for_python::run_loaded;
  run(call.request, *xla_client, call.addresses, stream);
}

void* error_for(const xla::CallFrame& frame, Code code, const char* message) {
  xla::NewError error{
      {offsetof(xla::NewError, code) + sizeof(int)}, message, static_cast<int>(code)};
  return frame.api->make_error(&error);
}

// Returns an error, or null.
template <bool kIsOnGpu>
void* handle_for_xla(xla::CallFrame* frame) {
  if (xla::Extension* extension = frame->head.extensions;
      extension != nullptr && extension->type == xla::kMetadataExtension) {
    auto& metadata = *reinterpret_cast<xla::MetadataRequest*>(extension)->metadata;
    metadata.version = {
        {sizeof(xla::Version)}, 0, std::min(xla::kMinorVersion, frame->api->version.minor_number)};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    xla::StreamQuery query{{sizeof query}, frame->context, nullptr};
    if (void* error = kIsOnGpu ? frame->api->get_stream(&query) : nullptr) return error;
    const XlaCall call =
        text_in(*frame, "task") == "permute" ? permute_in(*frame) : quantize_in(*frame);
    kIsOnGpu ? run_on_gpu(*frame, call, static_cast<Stream>(query.stream))
             : for_python::run(call.request, nullptr, call.addresses, nullptr);
    return nullptr;
  } catch (const Error& error) {
    return error_for(*frame, error.code(), error.what());
  } catch (const std::exception& error) {
    return error_for(*frame, Code::kInternal, error.what());
  }
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handler_for_host",
             [] { return nb::capsule(reinterpret_cast<void*>(handle_for_xla<false>)); });
  module.def("xla_handler_for_gpu", [](const Client& client) {
    xla_client = new Client(client);
    return nb::capsule(reinterpret_cast<void*>(handle_for_xla<true>));
  });
}

}  // namespace permuted::python
