// Is compiled but never linked. It puts the kernel templates before the compiler's warnings and
// clang-tidy, which otherwise would not see code that is built only at run time.
#include <permuted/intrinsics.cuh>

#include "built_in/pool_kernel.cuh"
#include "built_in/skipped_pages_kernel.cuh"
#include "quantize/dense.cuh"
#include "quantize/dequantize.cuh"
#include "quantize/measure.cuh"
#include "strategies/direct.cuh"
#include "strategies/generic.cuh"
#include "strategies/nibbles.cuh"
#include "strategies/tiled.cuh"
#include "strategies/tma.cuh"
#include "strategies/turn.cuh"
