// Sums integers: across each warp by shuffles, across the block in shared memory, and then
// globally.
#include <permuted/intrinsics.cuh>

using namespace permuted::device;

extern "C" __global__ void reduce(const int* values, I64 count, int* total) {
  auto& block_sum = PERMUTED_SHARED_ARRAY(int, 1);
  const I64 thread = get_local_id(0);
  if (thread == 0) block_sum(0) = 0;
  barrier();

  int sum = 0;
  for (I64 i = get_global_id(0); i < count; i += get_global_size(0)) sum += values[i];
  for (U32 distance = kWaveSize / 2; distance > 0; distance /= 2)
    sum += ds_bpermute(thread ^ distance, sum);
  if (thread % kWaveSize == 0) atomic::add(block_sum, 0, sum);
  barrier();
  if (thread == 0) atomic::add(total, 0, block_sum(0));
}
