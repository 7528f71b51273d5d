#include "tensors.hpp"

#include <algorithm>

namespace permuted::python::torch {
namespace {

// A std::optional<c10::Device> that names a GPU.
struct SomeGpu {
  std::int8_t type = 1;
  std::int8_t index = 0;
  bool has_value = true;
};

// In c10::DeviceType.
constexpr std::int32_t kCpuType = 0;
constexpr std::int32_t kCudaType = 1;

using enum ElementType::Kind;

auto element_types = std::to_array<ElementType>({
    {"bfloat16", 2, kFloat, 7},
    {"float32", 4, kFloat, 23},
    {"float16", 2, kFloat, 10},
    {"float64", 8, kFloat, 52},
    {"bool", 1, kBool},
    {"uint8", 1, kInteger},
    {"int8", 1, kInteger},
    {"int16", 2, kInteger},
    {"int32", 4, kInteger},
    {"int64", 8, kInteger},
    {"float8_e4m3fn", 1},
    {"float8_e5m2", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"complex32", 4},
    {"complex64", 8},
    {"complex128", 16},
});

struct Functions {
  Status (*delete_tensor)(void** handle);
  Status (*is_defined)(const Tensor*, bool*);
  Status (*get_numel)(const Tensor*, std::int64_t*);
  Status (*get_dim)(const Tensor*, std::int64_t*);
  Status (*get_sizes)(const Tensor*, const std::int64_t**);
  Status (*get_strides)(const Tensor*, const std::int64_t**);
  Status (*get_dtype)(const Tensor*, std::int32_t*);
  Status (*get_device_type)(const Tensor*, std::int32_t*);
  Status (*get_device_index)(const Tensor*, std::int32_t*);
  Status (*get_storage_size)(const Tensor*, std::int64_t* bytes);
  Status (*get_storage_offset)(const Tensor*, std::int64_t* elements);
  Status (*get_const_data)(const Tensor*, void**);
  Status (*get_mutable_data)(const Tensor*, void**);
  std::size_t (*element_size)(std::int32_t dtype);
  Status (*get_num_threads)(std::uint32_t*);
  Status (*get_current_stream)(std::int32_t device, Stream*);

  bool (*is_conj)(const Tensor&);
  bool (*is_neg)(const Tensor&);
  bool (*is_zero_tensor)(const Tensor&);
  bool (*has_names)(const void* impl);  // Null in a release without named tensors.
  bool (*in_parallel_region)();
  // Unlike the operators, these two do not fill a tensor in deterministic mode.
  Tensor (*empty_on_host)(IntArray shape, IntArray strides, std::int8_t dtype, bool is_pinned);
  Tensor (*empty_on_gpu)(IntArray shape, IntArray strides, std::int8_t dtype, SomeGpu device);
  Status (*enter_device)(std::int32_t device, void** guard);
  Status (*leave_device)(void* guard);
  void* (*get_warning_handler)();
  void (*set_warning_handler)(void*);
  const int* sync_debug_mode;  // The start of a c10::cuda::WarningState.
  int release;
} api;

void find_stable_functions(const Symbols& symbols) {
  symbols.find(api.delete_tensor, "aoti_torch_delete_tensor_object");
  symbols.find(api.get_numel, "aoti_torch_get_numel");
  symbols.find(api.get_dim, "aoti_torch_get_dim");
  symbols.find(api.get_sizes, "aoti_torch_get_sizes");
  symbols.find(api.get_strides, "aoti_torch_get_strides");
  symbols.find(api.get_dtype, "aoti_torch_get_dtype");
  symbols.find(api.get_device_type, "aoti_torch_get_device_type");
  symbols.find(api.get_device_index, "aoti_torch_get_device_index");
  symbols.find(api.get_storage_size, "aoti_torch_get_storage_size");
  symbols.find(api.get_storage_offset, "aoti_torch_get_storage_offset");
  symbols.find(api.is_defined, "aoti_torch_is_defined");
  symbols.find(api.get_const_data, "torch_get_const_data_ptr");
  symbols.find(api.get_mutable_data, "torch_get_mutable_data_ptr");
  symbols.find(api.element_size, "aoti_torch_dtype_element_size");
  symbols.find(api.get_num_threads, "torch_get_num_threads");
  for (ElementType& type : element_types) {
    std::int32_t (*code_of)() = nullptr;
    symbols.find(code_of, "aoti_torch_dtype_" + std::string(type.name));
    type.code = code_of();
  }
}

void find_cpp_functions(const Symbols& symbols, bool has_named_tensors) {
  symbols.find(api.is_conj, "_ZN2at6native7is_conjERKNS_6TensorE");
  symbols.find(api.is_neg, "_ZN2at6native6is_negERKNS_6TensorE");
  symbols.find(api.is_zero_tensor, "_ZN2at6native14_is_zerotensorERKNS_6TensorE");
  if (has_named_tensors) symbols.find(api.has_names, "_ZN2at4impl9has_namesEPKN3c1010TensorImplE");
  symbols.find(api.in_parallel_region, "_ZN2at18in_parallel_regionEv");
  symbols.find(api.empty_on_host,
               "_ZN2at6detail17empty_strided_cpuEN3c108ArrayRefIlEES3_NS1_10ScalarTypeEb");
  symbols.find(api.get_warning_handler, "_ZN3c1012WarningUtils19get_warning_handlerEv");
  symbols.find(api.set_warning_handler,
               "_ZN3c1012WarningUtils19set_warning_handlerEPNS_14WarningHandlerE");
}

// FSDP and offloading free a tensor's memory, and leave its shape as it was.
bool has_its_memory(const Tensor& tensor, const View& view) {
  Int bytes = 0;
  Int first = 0;
  if (api.get_storage_size(&tensor, &bytes) != 0 || api.get_storage_offset(&tensor, &first) != 0)
    return false;
  const Int span = view.span_bytes();
  return span == 0 || first * view.type->bytes + span <= bytes;
}

std::span<const Int> list_of(const Tensor& tensor, decltype(api.get_sizes) get) {
  Int rank = 0;
  const Int* list = nullptr;
  if (api.get_dim(&tensor, &rank) != 0 || get(&tensor, &list) != 0) return {};
  return {list, list + rank};
}

}  // namespace

void open_for_host(const Symbols& symbols, int release, bool has_named_tensors) {
  find_stable_functions(symbols);
  find_cpp_functions(symbols, has_named_tensors);
  api.release = release;
}

void open_for_gpu(const Symbols& symbols) {
  api.sync_debug_mode = static_cast<const int*>(
      symbols.address_of("_ZZN3c104cuda13warning_stateEvE14warning_state_"));
  symbols.find(api.get_current_stream, "aoti_torch_get_current_cuda_stream");
  symbols.find(api.enter_device, "aoti_torch_create_cuda_guard");
  symbols.find(api.leave_device, "aoti_torch_delete_cuda_guard");
  symbols.find(api.empty_on_gpu,
               "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_"
               "10ScalarTypeESt8optionalINS1_6DeviceEE");
}

int release() { return api.release; }

// A handle of the C interface is a Tensor on the heap.
void Tensor::release() { api.delete_tensor(new void*(impl_)); }

Silence::Silence() : handler_before_(api.get_warning_handler()) {
  api.set_warning_handler(&handler_);
}

Silence::~Silence() { api.set_warning_handler(handler_before_); }

const ElementType& type_named(std::string_view name) {
  return *std::ranges::find(element_types, name, &ElementType::name);
}

Int View::span_bytes() const {
  Int last = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) return 0;
    last += (shape[i] - 1) * strides[i];
  }
  return (last + 1) * type->bytes;
}

Int elements_in(const Tensor& tensor) {
  Int elements = 0;
  api.get_numel(&tensor, &elements);
  return elements;
}

std::int32_t type_code_of(const Tensor& tensor) {
  std::int32_t code = 0;
  api.get_dtype(&tensor, &code);
  return code;
}

Int element_bytes_of(const Tensor& tensor) {
  return static_cast<Int>(api.element_size(type_code_of(tensor)));
}

std::span<const Int> shape_of(const Tensor& tensor) { return list_of(tensor, api.get_sizes); }
std::span<const Int> strides_of(const Tensor& tensor) { return list_of(tensor, api.get_strides); }

std::optional<int> device_of(const Tensor& tensor) {
  std::int32_t type = -1;
  std::int32_t index = 0;
  api.get_device_type(&tensor, &type);
  if (type == kCpuType) return kHost;
  if (type != kCudaType || api.get_device_index(&tensor, &index) != 0) return std::nullopt;
  return index;
}

bool is_defined(const Tensor& tensor) {
  bool answer = false;
  return api.is_defined(&tensor, &answer) == 0 && answer;
}

bool has_flags(const Tensor& tensor) {
  return api.is_conj(tensor) || api.is_neg(tensor) || api.is_zero_tensor(tensor) ||
         (api.has_names != nullptr && api.has_names(tensor.impl()));
}

std::optional<View> view_of(const Tensor& tensor, bool is_written) {
  void* data = nullptr;
  const std::optional<int> device = device_of(tensor);
  if (!device || (is_written ? api.get_mutable_data : api.get_const_data)(&tensor, &data) != 0)
    return std::nullopt;
  const auto* type = std::ranges::find(element_types, type_code_of(tensor), &ElementType::code);
  const std::span<const Int> shape = shape_of(tensor);
  const std::span<const Int> strides = strides_of(tensor);
  View view{.type = type == element_types.end() ? nullptr : type,
            .device = *device,
            .shape = Ints(shape.begin(), shape.end()),
            .strides = Ints(strides.begin(), strides.end()),
            .data = static_cast<std::byte*>(data)};
  if (view.type != nullptr && !has_its_memory(tensor, view)) return std::nullopt;
  return view;
}

std::byte* data_of(const Tensor& fresh) {
  void* data = nullptr;
  expect(api.get_mutable_data(&fresh, &data), "give a tensor's memory");
  return static_cast<std::byte*>(data);
}

Tensor empty_like(const View& view) {
  const IntArray shape({view.shape.data(), view.shape.size()});
  const IntArray strides({view.strides.data(), view.strides.size()});
  const auto dtype = static_cast<std::int8_t>(view.type->code);
  if (view.device == kHost) return api.empty_on_host(shape, strides, dtype, false);
  void* guard = nullptr;
  expect(api.enter_device(view.device, &guard), "choose a device");
  const std::unique_ptr<void, Status (*)(void*)> on_device(guard, api.leave_device);
  return api.empty_on_gpu(shape, strides, dtype, {.index = static_cast<std::int8_t>(view.device)});
}

Stream current_stream(int device) {
  Stream stream = nullptr;
  expect(api.get_current_stream(device, &stream), "give its current stream");
  return stream;
}

bool reports_waits() { return api.sync_debug_mode == nullptr || *api.sync_debug_mode != 0; }

int host_threads() {
  std::uint32_t threads = 1;
  if (!api.in_parallel_region()) api.get_num_threads(&threads);
  return static_cast<int>(threads);
}

}  // namespace permuted::python::torch
