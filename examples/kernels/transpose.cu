// The classic transpose through a shared tile. One column of padding ends its bank conflicts.
#include <permuted/intrinsics.cuh>

using namespace permuted::device;

template <class T, int kSide>
__global__ void transpose(const T* input, T* output, int rows, int columns) {
  auto& tile = PERMUTED_SHARED_ARRAY(T, kSide, kSide + 1);
  const I64 x = get_local_id(0);
  const I64 y = get_local_id(1);
  const I64 left = get_group_id(0) * kSide;
  const I64 top = get_group_id(1) * kSide;
  if (top + y < rows && left + x < columns)
    tile(y, x) = view(input, rows, columns)(top + y, left + x);
  barrier();
  if (left + y < columns && top + x < rows)
    view(output, columns, rows)(left + y, top + x) = tile(x, y);
}
