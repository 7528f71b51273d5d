// Is compiled but never linked. It puts the kernel templates before the compiler's warnings and
// clang-tidy, which otherwise would not see code that is built only at run time.
#include <permuted/intrinsics.cuh>

#include "direct.cuh"
#include "generic.cuh"
#include "tiled.cuh"
#include "tma_copy.cuh"
#include "tma_transpose.cuh"
