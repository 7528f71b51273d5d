// Sums the rows of a float matrix. TMA loads each block, swizzled, with zeros past the edges.
#include "block.cuh"  // Generated from the descriptor. ROWS and COLUMNS are its block's extents.

using namespace permuted::device;

extern "C" __global__ void row_sums(const __grid_constant__ tma::TensorMap matrix, int rows,
                                    float* sums) {
  __shared__ tma::Barrier loaded;
  auto* tile = reinterpret_cast<float*>(shared::dynamic_memory());
  const I64 row = get_local_id(0);
  if (row == 0) {
    loaded.init();
    block::load(tile, matrix, loaded, get_group_id(0) * ROWS, get_group_id(1) * COLUMNS);
  }
  barrier();
  loaded.wait(0);

  float sum = 0;
  for (int column = 0; column < COLUMNS; ++column) sum += tile[block::offset(row, column)];
  if (get_global_id(0) < rows) atomic::add(sums, get_global_id(0), sum);
}
