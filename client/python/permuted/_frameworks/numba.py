"""Numba's device arrays, and its managed and mapped ones, which are NumPy arrays too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from permuted import _native
from permuted._arrays import Array, element_strides, wait_for
from permuted._frameworks import dtypes, protocols
from permuted._frameworks import numpy as for_numpy


def _allocation_of(x: Any) -> Any:
    """NumPy keeps the class, but not the GPU memory, in a view (whose base has it) or a copy."""
    while x is not None and not hasattr(x, "gpu_data"):
        x = getattr(x, "base", None)
    return x


def _describe_host_visible(x: Any, allocation: Any, writes: bool) -> Array:
    whole = protocols.from_cuda_array_interface(allocation, False)
    if for_numpy.needs_stage(x, writes) or not x.dtype.isnative:
        wait_for(whole)  # The CPU is about to copy it.
    array = for_numpy.describe(x, writes)
    if not array.is_staged:
        array.device, array.stream = whole.device, whole.stream
        array.is_host_visible = array.is_unordered = True
    return array


def describe(x: Any, writes: bool) -> Array:
    if isinstance(x, np.ndarray):
        allocation = _allocation_of(x)
        if allocation is None:
            return for_numpy.describe(x, writes)
        return _describe_host_visible(x, allocation, writes)
    # Its interface calls a broadcast array dense, so only the pointer and the stream come from it.
    interface = x.__cuda_array_interface__
    pointer = interface["data"][0] or 0
    dtype = dtypes.name_on_device(x.dtype, writes)
    strides = element_strides(x.shape, x.strides, x.dtype.itemsize)
    stream = protocols.stream_in(interface)
    return Array(pointer, x.shape, strides, dtype, _native.device_of(pointer), stream, x)


def _allocator_like(allocation: Any) -> Any:
    by_class = {"ManagedNDArray": cuda.managed_array, "MappedNDArray": cuda.mapped_array}
    return by_class.get(type(allocation).__name__, cuda.device_array)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    allocation = _allocation_of(like)
    # Numba cannot make an empty array that the host sees.
    if allocation is None or (isinstance(like, np.ndarray) and 0 in shape):
        return for_numpy.empty(like, shape, dtype)
    with cuda.gpus[describe(allocation, False).device]:
        allocate = _allocator_like(allocation)
        return allocate(tuple(shape), dtype or like.dtype, stream=allocation.stream)


stack = protocols.stack
