// What an emulated kernel calls. It includes nothing, since every kernel build reads it.
#pragma once

#pragma GCC visibility push(default)
namespace permuted::emulator {

unsigned thread_index(unsigned dimension);
unsigned block_index(unsigned dimension);
unsigned block_size(unsigned dimension);
unsigned grid_size(unsigned dimension);
unsigned lane_index();

void block_barrier();
// Waits for the warp's lanes that have not exited. Gives each one's value, and zero for the others.
void exchange_in_warp(unsigned long long value, unsigned long long (&values)[32]);
// Lets other threads run first.
void yield();

unsigned char* shared_memory();

void read_global(void* value, const unsigned char* address, unsigned bytes);
void read_input(void* value, const unsigned char* address, unsigned bytes);
void read_written(void* value, const unsigned char* address, unsigned bytes);
void write_global(unsigned char* address, const void* value, unsigned bytes);

void start_async_copy(unsigned char* shared, const unsigned char* global);
void finish_async_copies();

void async_fence();
void mbarrier_init(void* barrier, unsigned arrivals);
void mbarrier_arrive(void* barrier, unsigned expected_bytes);
void mbarrier_wait(void* barrier, unsigned parity);
void tensor_load(void* shared, const void* map, void* barrier, const int* at, unsigned rank);
void tensor_store(const void* map, const void* shared, const int* at, unsigned rank);
void bulk_commit();
void bulk_wait(unsigned pending);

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
