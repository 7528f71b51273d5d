// What an emulated kernel calls. It includes nothing, since every kernel build reads it.
#pragma once

#pragma GCC visibility push(default)
namespace permuted::emulator {

unsigned thread_index(unsigned dimension);
unsigned block_index(unsigned dimension);
void block_barrier();
unsigned char* shared_memory();

void read_global(void* value, const unsigned char* address, unsigned bytes);
void write_global(unsigned char* address, const void* value, unsigned bytes);

void start_async_copy(unsigned char* shared, const unsigned char* global);
void finish_async_copies();

// Calls a kernel with arguments given as cuLaunchKernel takes them: a pointer to each.
template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void** arguments) {
  const auto next = [&arguments]<class T>(T* /*type*/) {
    T value;
    __builtin_memcpy(&value, *arguments++, sizeof value);
    return value;
  };
  // Braces make the compiler evaluate the arguments in order.
  struct Call {
    Call(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  Call{kernel, next(static_cast<Parameters*>(nullptr))...};
}

}  // namespace permuted::emulator
#pragma GCC visibility pop
