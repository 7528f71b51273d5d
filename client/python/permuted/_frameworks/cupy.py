from collections.abc import Sequence
from typing import Any

import cupy

from permuted._arrays import Array, dtype_name, element_strides


def describe(x: Any, writes: bool) -> Array:
    device = x.device.id
    strides = element_strides(x.shape, x.strides, x.itemsize)
    stream = cupy.cuda.get_current_stream(device).ptr
    return Array(x.data.ptr, x.shape, strides, dtype_name(x.dtype.name, x.itemsize), device, stream)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> tuple[Any, int]:
    with like.device:
        result = cupy.empty(tuple(shape), dtype or like.dtype)
    return result, result.data.ptr
