from collections.abc import Sequence
from typing import Any

from numba import cuda

from permuted._arrays import Array
from permuted._frameworks import protocols


def describe(x: Any, writes: bool) -> Array:
    return protocols.from_cuda_array_interface(x, writes)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> tuple[Any, int]:
    with cuda.gpus[describe(like, False).device]:
        result = cuda.device_array(tuple(shape), dtype or like.dtype, stream=like.stream)
    return result, result.__cuda_array_interface__["data"][0]
