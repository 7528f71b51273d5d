import operator
from collections.abc import Callable, Sequence
from typing import Any

import cupy

from permuted._arrays import Array, element_strides
from permuted._frameworks import dtypes


def describe(x: Any, writes: bool) -> Array:
    device = x.device.id
    dtype = dtypes.name_on_device(x.dtype, writes)
    strides = element_strides(x.shape, x.strides, x.itemsize)
    stream = cupy.cuda.get_current_stream(device).ptr
    return Array(x.data.ptr, x.shape, strides, dtype, device, stream)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    with like.device:
        return cupy.empty(tuple(shape), dtype or like.dtype)


def stack(arrays: Sequence[Any]) -> Any:
    return cupy.stack(arrays)


# For views: see _views.py.
strides_of = operator.attrgetter("strides")
is_dense = operator.attrgetter("flags.c_contiguous")
reshape, broadcast, transpose = cupy.reshape, cupy.broadcast_to, cupy.transpose

# The rest is for calls that recur: see _recurring.py.
PLAIN_TYPES = (cupy.ndarray,)
is_watched = needs_gradient = after_write = None


def read(x: Any) -> tuple[int, int, tuple[Any, ...]] | None:
    if x.dtype.kind not in "biufc":
        return None
    device = x.device.id
    stream = cupy.cuda.get_current_stream(device).ptr
    return x.data.ptr, stream, (x.shape, x.strides, x.dtype.str, device)


def allocator(_: Any, shape: Sequence[int], dtype: str | None) -> Callable[[Any], Any]:
    return lambda like: empty(like, shape, dtype)


def allocator_of_part(_: Any, part: Any) -> Callable[[Any], Any]:
    dtype, strides = dtypes.type_and_strides(part)

    def allocate(like: Any) -> Any:
        with like.device:
            return cupy.ndarray(part.shape, dtype, cupy.cuda.alloc(part.bytes), strides)

    return allocate
