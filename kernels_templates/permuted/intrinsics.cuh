// Typed intrinsics for CUDA kernels, in namespace permuted::device. It includes no standard or CUDA
// header, because each would add to every compile.
#pragma once

#include <permuted/device/arrays.cuh>
#include <permuted/device/lanes.cuh>
#include <permuted/device/swizzle.cuh>
#include <permuted/device/tma.cuh>
#include <permuted/device/work_items.cuh>
