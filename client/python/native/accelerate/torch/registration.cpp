#include "registration.hpp"

namespace permuted::python::torch {
namespace {

// The release whose stable calling convention we follow: 2.10.
constexpr std::uint64_t kConventionVersion = 2ULL << 56 | 10ULL << 48;
constexpr const char* kHolderSpace = "permuted_boxed";

// The start of a c10::KernelFunction. What follows is empty when it is zero.
struct KernelFunction {
  BoxedKernel boxed;
  void* unboxed;
  void* unboxed_for_symbolic_sizes;
  std::array<void*, 12> rest;
};

// The start of a c10::OperatorHandle. Like the real one, it is returned through memory.
struct OperatorHandle {
  OperatorHandle(const OperatorHandle&) = delete;
  const void* entry;
  std::array<void*, 7> rest;
};

struct DispatcherFunctions {
  Status (*make_library)(const char* name_space, const char* key, const char* file,
                         std::uint32_t line, void** library);
  Status (*make_fragment)(const char* name_space, const char* file, std::uint32_t line,
                          void** library);
  Status (*define)(void* library, const char* schema);
  Status (*add_stable_kernel)(void* library, const char* name, StableKernel, std::uint64_t version);
  Status (*delete_library)(void* library);
  Status (*list_size)(Slot list, std::size_t*);
  Status (*list_item)(Slot list, std::size_t index, Slot*);
  Status (*delete_list)(Slot list);

  void* (*singleton)();
  OperatorHandle (*find_operator)(void* singleton, const char* name, const char* overload);
  void (*destroy_handle)(OperatorHandle*);
  const KernelFunction& (*kernel_for_key)(const void* entry, std::uint16_t key);
  // The two words are an empty std::optional.
  void (*construct_function)(void* function, KernelFunction*, std::uint64_t, std::uint64_t,
                             void** inferred_schema);
  void (*destroy_function)(void* function);
  void* (*add_function)(void* library, const char* name, void* function, int only_verifies);
  std::uint16_t cpu_key;
} dispatcher;

const KernelFunction& cpu_kernel_of(const std::string& name) {
  OperatorHandle handle = dispatcher.find_operator(dispatcher.singleton(), name.c_str(), "");
  const void* entry = handle.entry;
  dispatcher.destroy_handle(&handle);
  return dispatcher.kernel_for_key(entry, dispatcher.cpu_key);
}

bool is_code(const void* address) {
  Dl_info info{};
  return address != nullptr && dladdr(address, &info) != 0;
}

// Reads two kernels whose forms we know: only the second has symbolic sizes.
void check_layout() {
  const KernelFunction& plain = cpu_kernel_of("aten::sigmoid");
  const KernelFunction& symbolic = cpu_kernel_of("aten::empty_strided");
  if (!is_code(reinterpret_cast<void*>(plain.boxed.function)) || !is_code(plain.unboxed) ||
      plain.unboxed_for_symbolic_sizes != nullptr || symbolic.unboxed != nullptr ||
      !is_code(symbolic.unboxed_for_symbolic_sizes))
    throw Error(Code::kFailedPrecondition, "its dispatcher holds kernels in another way");
}

template <class Item, class Take>
std::vector<Item> take_list(Slot list, Take take) {
  std::size_t size = 0;
  dispatcher.list_size(list, &size);
  std::vector<Item> items;
  items.reserve(size);
  for (std::size_t i = 0; i < size; ++i) {
    Slot item = 0;
    dispatcher.list_item(list, i, &item);
    items.push_back(take(item));
  }
  dispatcher.delete_list(list);
  return items;
}

}  // namespace

void open_dispatcher(const Symbols& symbols, std::uint16_t cpu_key) {
  symbols.find(dispatcher.make_library, "aoti_torch_library_init_impl");
  symbols.find(dispatcher.make_fragment, "aoti_torch_library_init_fragment");
  symbols.find(dispatcher.define, "aoti_torch_library_def");
  symbols.find(dispatcher.add_stable_kernel, "torch_library_impl");
  symbols.find(dispatcher.delete_library, "aoti_torch_delete_library_object");
  symbols.find(dispatcher.list_size, "torch_list_size");
  symbols.find(dispatcher.list_item, "torch_list_get_item");
  symbols.find(dispatcher.delete_list, "torch_delete_list");
  symbols.find(dispatcher.singleton, "_ZN3c1010Dispatcher13realSingletonEv");
  symbols.find(dispatcher.find_operator, "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_");
  symbols.find(dispatcher.destroy_handle, "_ZN3c1014OperatorHandleD1Ev");
  symbols.find(dispatcher.kernel_for_key,
               "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE");
  symbols.find(dispatcher.construct_function,
               "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignature"
               "EESt10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE");
  symbols.find(dispatcher.destroy_function, "_ZN5torch11CppFunctionD1Ev");
  symbols.find(dispatcher.add_function,
               "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE");
  dispatcher.cpu_key = cpu_key;
  check_layout();
}

OwnedTensor take_tensor(Slot slot) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the ABI passes a pointer so.
  return OwnedTensor(reinterpret_cast<Tensor*>(slot));
}

std::vector<OwnedTensor> take_tensors(Slot list) {
  return take_list<OwnedTensor>(list, take_tensor);
}

std::vector<std::int64_t> take_integers(Slot list) {
  return take_list<std::int64_t>(list, [](Slot item) { return static_cast<std::int64_t>(item); });
}

// The wrapper reads the schema of the operator that it is called for, so any can hold it.
BoxedKernel boxed_kernel_of(StableKernel kernel) {
  static int holders = 0;
  const std::string name = "holder" + std::to_string(++holders);
  void* definition = nullptr;
  void* library = nullptr;
  expect(dispatcher.make_fragment(kHolderSpace, "permuted", 0, &definition), "make a library");
  expect(dispatcher.define(definition, (name + "() -> ()").c_str()), "define an operator");
  expect(dispatcher.make_library(kHolderSpace, "CPU", "permuted", 0, &library), "make a library");
  expect(dispatcher.add_stable_kernel(library, name.c_str(), kernel, kConventionVersion),
         "register a kernel");
  return cpu_kernel_of(kHolderSpace + ("::" + name)).boxed;
}

Library::Library(const char* name_space, const char* dispatch_key) {
  expect(dispatcher.make_library(name_space, dispatch_key, "permuted", 0, &handle_),
         "make a library");
}

Library::~Library() { dispatcher.delete_library(handle_); }

void Library::add(const char* operator_name, const Kernel& kernel) {
  const Silence silence;  // PyTorch warns when a kernel is shadowed.
  KernelFunction forms{.boxed = {nullptr, kernel.boxed}};
  (kernel.takes_symbolic_sizes ? forms.unboxed_for_symbolic_sizes : forms.unboxed) = kernel.unboxed;
  void* no_schema = nullptr;
  std::array<std::max_align_t, 32> room{};  // For a torch::CppFunction.
  dispatcher.construct_function(room.data(), &forms, 0, 0, &no_schema);
  const std::unique_ptr<void, void (*)(void*)> function(room.data(), dispatcher.destroy_function);
  dispatcher.add_function(handle_, operator_name, function.get(), 0);
}

}  // namespace permuted::python::torch
