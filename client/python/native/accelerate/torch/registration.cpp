#include "registration.hpp"

namespace permuted::python::torch {
namespace {

constexpr const char* kTestSpace = "permuted_self_test";

// What follows the Kernel is empty when it is zero.
struct KernelFunction {
  Kernel kernel;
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
  Status (*delete_library)(void* library);

  void* (*singleton)();
  OperatorHandle (*find_operator)(void* singleton, const char* name, const char* overload);
  void (*destroy_handle)(OperatorHandle*);
  const Kernel& (*kernel_for_key)(const void* entry, DispatchKey key);
  // The two words are an empty std::optional.
  void (*construct_function)(void* function, KernelFunction*, std::uint64_t, std::uint64_t,
                             void** inferred_schema);
  void (*destroy_function)(void* function);
  void* (*add_function)(void* library, const char* name, void* function, int only_verifies);
} dispatcher;

bool is_code(const void* address) {
  Dl_info info{};
  return address != nullptr && dladdr(address, &info) != 0;
}

// Reads two kernels whose forms we know, of which only the second has symbolic sizes. Then it
// registers one under a name of our own, and reads it back.
void check_layout(DispatchKey cpu_key) {
  const Kernel plain = kernel_of("aten::sigmoid", cpu_key);
  const Kernel symbolic = kernel_of("aten::empty_strided", cpu_key);
  if (!is_code(reinterpret_cast<void*>(plain.boxed)) || !is_code(plain.unboxed) ||
      plain.unboxed_for_symbolic_sizes != nullptr || symbolic.unboxed != nullptr ||
      !is_code(symbolic.unboxed_for_symbolic_sizes))
    throw Error(Code::kFailedPrecondition, "its dispatcher holds kernels in another way");

  void* handle = nullptr;
  expect(dispatcher.make_fragment(kTestSpace, "permuted", 0, &handle), "make a library");
  const std::unique_ptr<void, Status (*)(void*)> definition(handle, dispatcher.delete_library);
  expect(dispatcher.define(handle, "test(Tensor x) -> Tensor"), "define an operator");
  Library library(kTestSpace, "CPU");
  library.add("test", {nullptr, plain.boxed, plain.unboxed, nullptr});
  const Kernel found = kernel_of(kTestSpace + std::string("::test"), cpu_key);
  if (found.functor != nullptr || found.boxed != plain.boxed || found.unboxed != plain.unboxed)
    throw Error(Code::kFailedPrecondition, "its dispatcher takes kernels in another way");
}

}  // namespace

void open_dispatcher(const Symbols& symbols, DispatchKey cpu_key) {
  symbols.find(dispatcher.make_library, "aoti_torch_library_init_impl");
  symbols.find(dispatcher.make_fragment, "aoti_torch_library_init_fragment");
  symbols.find(dispatcher.define, "aoti_torch_library_def");
  symbols.find(dispatcher.delete_library, "aoti_torch_delete_library_object");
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
  check_layout(cpu_key);
}

Kernel kernel_of(const std::string& name, DispatchKey key) {
  const std::size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  OperatorHandle handle = dispatcher.find_operator(dispatcher.singleton(),
                                                   name.substr(0, dot).c_str(), overload.c_str());
  const void* entry = handle.entry;
  dispatcher.destroy_handle(&handle);
  const Kernel kernel = dispatcher.kernel_for_key(entry, key);
  if (kernel.unboxed == nullptr && kernel.unboxed_for_symbolic_sizes == nullptr)
    throw Error(Code::kFailedPrecondition, name + " has no unboxed kernel");
  return kernel;
}

Library::Library(const char* name_space, const char* dispatch_key) {
  expect(dispatcher.make_library(name_space, dispatch_key, "permuted", 0, &handle_),
         "make a library");
}

Library::~Library() { dispatcher.delete_library(handle_); }

void Library::add(const char* operator_name, const Kernel& kernel) {
  const Silence silence;  // PyTorch warns when a kernel is shadowed.
  KernelFunction forms{kernel, {}};
  void* no_schema = nullptr;
  std::array<std::max_align_t, 32> room{};  // For a torch::CppFunction.
  dispatcher.construct_function(room.data(), &forms, 0, 0, &no_schema);
  const std::unique_ptr<void, void (*)(void*)> function(room.data(), dispatcher.destroy_function);
  dispatcher.add_function(handle_, operator_name, function.get(), 0);
}

}  // namespace permuted::python::torch
