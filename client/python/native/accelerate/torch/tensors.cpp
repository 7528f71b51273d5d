#include "torch_abi.hpp"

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

// Bool is missing since PyTorch turns its bytes into 0 or 1 on some paths, and not on others.
auto element_types = std::to_array<ElementType>({
    {"uint8", 1},
    {"int8", 1},
    {"float8_e4m3fn", 1},
    {"float8_e5m2", 1},
    {"uint16", 2},
    {"int16", 2},
    {"float16", 2},
    {"bfloat16", 2},
    {"uint32", 4},
    {"int32", 4},
    {"float32", 4},
    {"complex32", 4},
    {"uint64", 8},
    {"int64", 8},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
});

struct Functions {
  Status (*delete_tensor)(Tensor*);
  Status (*get_numel)(const Tensor*, std::int64_t*);
  Status (*get_dim)(const Tensor*, std::int64_t*);
  Status (*get_sizes)(const Tensor*, const std::int64_t**);
  Status (*get_strides)(const Tensor*, const std::int64_t**);
  Status (*get_dtype)(const Tensor*, std::int32_t*);
  Status (*get_device_type)(const Tensor*, std::int32_t*);
  Status (*get_device_index)(const Tensor*, std::int32_t*);
  Status (*get_storage_size)(const Tensor*, std::int64_t* bytes);
  Status (*get_storage_offset)(const Tensor*, std::int64_t* elements);
  Status (*is_contiguous)(const Tensor*, bool*);
  Status (*get_const_data)(const Tensor*, void**);
  Status (*get_mutable_data)(const Tensor*, void**);
  std::size_t (*element_size)(std::int32_t dtype);
  Status (*from_blob)(void* data, std::int64_t rank, const std::int64_t* shape,
                      const std::int64_t* strides, std::int64_t offset, std::int32_t dtype,
                      std::int32_t device_type, std::int32_t device, Tensor** result);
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
  decltype(Kernels::copy) copy;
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
  symbols.find(api.is_contiguous, "aoti_torch_is_contiguous");
  symbols.find(api.get_const_data, "torch_get_const_data_ptr");
  symbols.find(api.get_mutable_data, "torch_get_mutable_data_ptr");
  symbols.find(api.element_size, "aoti_torch_dtype_element_size");
  symbols.find(api.from_blob, "aoti_torch_create_tensor_from_blob");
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
  symbols.find(api.copy, "_ZN2at6native5copy_ERNS_6TensorERKS1_b");
}

// `name_space` is the mangled start of at::cpu or at::cuda.
Kernels find_kernels(const Symbols& symbols, const std::string& name_space) {
  Kernels kernels{.copy = api.copy};
  symbols.find(kernels.cat, name_space + "3catERKN3c108IListRefINS_6TensorEEEl");
  symbols.find(kernels.flip, name_space + "4flipERKNS_6TensorEN3c108ArrayRefIlEE");
  symbols.find(kernels.roll, name_space + "4rollERKNS_6TensorEN3c108ArrayRefIlEES6_");
  symbols.find(kernels.roll_symbolically,
               name_space + "11roll_symintERKNS_6TensorEN3c108ArrayRefINS4_6SymIntEEENS5_IlEE");
  return kernels;
}

// FSDP and offloading free a tensor's memory, and leave its shape as it was.
bool has_its_memory(const Tensor& tensor, const View& view, std::int32_t code) {
  std::int64_t bytes = 0;
  std::int64_t last = 0;
  if (api.get_storage_size(&tensor, &bytes) != 0 || api.get_storage_offset(&tensor, &last) != 0)
    return false;
  if (std::ranges::count(view.shape, 0) > 0) return true;
  for (std::size_t i = 0; i < view.shape.size(); ++i) last += (view.shape[i] - 1) * view.strides[i];
  return last < bytes / static_cast<std::int64_t>(api.element_size(code));
}

// It has the virtual functions of a c10::WarningHandler.
struct SilentHandler {  // NOLINT(cppcoreguidelines-special-member-functions): as the original
  virtual ~SilentHandler() = default;
  virtual void process(const void* /*warning*/) {}
};

}  // namespace

Kernels open_for_host(const Symbols& symbols, bool has_named_tensors) {
  find_stable_functions(symbols);
  find_cpp_functions(symbols, has_named_tensors);
  return find_kernels(symbols, "_ZN2at3cpu");
}

Kernels open_for_gpu(const Symbols& symbols) {
  symbols.find(api.get_current_stream, "aoti_torch_get_current_cuda_stream");
  symbols.find(api.enter_device, "aoti_torch_create_cuda_guard");
  symbols.find(api.leave_device, "aoti_torch_delete_cuda_guard");
  symbols.find(api.empty_on_gpu,
               "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_"
               "10ScalarTypeESt8optionalINS1_6DeviceEE");
  return find_kernels(symbols, "_ZN2at4cuda");
}

void Release::operator()(Tensor* tensor) const { api.delete_tensor(tensor); }

Tensor hand_over(OwnedTensor tensor) {
  // This frees the handle, and not the reference that it holds.
  const std::unique_ptr<Tensor> handle(tensor.release());
  return Tensor(handle->impl);
}

Silence::Silence() : handler_before_(api.get_warning_handler()) {
  static SilentHandler handler;
  api.set_warning_handler(&handler);
}

Silence::~Silence() { api.set_warning_handler(handler_before_); }

std::int64_t bytes_of(const Tensor& tensor) {
  std::int64_t elements = 0;
  std::int32_t code = 0;
  if (api.get_numel(&tensor, &elements) != 0 || elements == 0 || api.get_dtype(&tensor, &code) != 0)
    return 0;
  // An expanded view can have any count of elements.
  constexpr std::int64_t kMostElements = std::int64_t{1} << 44;
  return std::min(elements, kMostElements) * static_cast<std::int64_t>(api.element_size(code));
}

std::optional<int> device_of(const Tensor& tensor) {
  std::int32_t type = -1;
  std::int32_t index = 0;
  api.get_device_type(&tensor, &type);
  if (type == kCpuType) return kHost;
  if (type != kCudaType || api.get_device_index(&tensor, &index) != 0) return std::nullopt;
  return index;
}

bool is_contiguous(const Tensor& tensor) {
  bool answer = false;
  return api.is_contiguous(&tensor, &answer) == 0 && answer;
}

bool has_flags(const Tensor& tensor) {
  return api.is_conj(tensor) || api.is_neg(tensor) || api.is_zero_tensor(tensor) ||
         (api.has_names != nullptr && api.has_names(tensor.impl));
}

std::optional<View> view_of(const Tensor& tensor, bool is_written) {
  std::int64_t rank = 0;
  std::int32_t code = 0;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
  void* data = nullptr;
  const std::optional<int> device = device_of(tensor);
  if (!device || api.get_dim(&tensor, &rank) != 0 || api.get_dtype(&tensor, &code) != 0 ||
      api.get_sizes(&tensor, &shape) != 0 || api.get_strides(&tensor, &strides) != 0 ||
      (is_written ? api.get_mutable_data : api.get_const_data)(&tensor, &data) != 0)
    return std::nullopt;
  const auto* type = std::ranges::find(element_types, code, &ElementType::code);
  const View view{.type = type == element_types.end() ? nullptr : type,
                  .device = *device,
                  .shape = {shape, shape + rank},
                  .strides = {strides, strides + rank},
                  .data = static_cast<std::byte*>(data)};
  return has_its_memory(tensor, view, code) ? std::optional(view) : std::nullopt;
}

OwnedTensor empty_like(const Tensor& model, std::span<const std::int64_t> shape,
                       std::span<const std::int64_t> strides) {
  std::int32_t code = 0;
  expect(api.get_dtype(&model, &code), "give a tensor's type");
  const auto dtype = static_cast<std::int8_t>(code);
  const int device = device_of(model).value();
  if (device == kHost)
    return OwnedTensor(
        new Tensor(api.empty_on_host(IntArray(shape), IntArray(strides), dtype, false)));
  void* guard = nullptr;
  expect(api.enter_device(device, &guard), "choose a device");
  const std::unique_ptr<void, Status (*)(void*)> on_device(guard, api.leave_device);
  const SomeGpu gpu{.index = static_cast<std::int8_t>(device)};
  return OwnedTensor(new Tensor(api.empty_on_gpu(IntArray(shape), IntArray(strides), dtype, gpu)));
}

OwnedTensor over_host_memory(void* data, const ElementType& type,
                             std::span<const std::int64_t> shape,
                             std::span<const std::int64_t> strides) {
  Tensor* tensor = nullptr;
  expect(api.from_blob(data, std::ssize(shape), shape.data(), strides.data(), 0, type.code,
                       kCpuType, -1, &tensor),
         "make a tensor");
  return OwnedTensor(tensor);
}

Stream current_stream(int device) {
  Stream stream = nullptr;
  expect(api.get_current_stream(device, &stream), "give its current stream");
  return stream;
}

int host_threads() {
  std::uint32_t threads = 1;
  if (!api.in_parallel_region()) api.get_num_threads(&threads);
  return static_cast<int>(threads);
}

}  // namespace permuted::python::torch
