from collections.abc import Sequence
from typing import Any

import numpy as np

from permuted._arrays import HOST, Array, dtype_name, element_strides
from permuted._frameworks import is_instance


def _is_regular(x: Any) -> bool:
    """A field of a record, or a view of raw bytes, may not be."""
    address = x.__array_interface__["data"][0]
    alignment = x.itemsize // 2 if x.dtype.kind == "c" and x.dtype.isnative else x.itemsize
    return not (address % min(alignment, 8) or any(stride % x.itemsize for stride in x.strides))


def describe(x: Any, writes: bool) -> Array:
    if x.dtype.hasobject:
        raise TypeError(f"dtype: {x.dtype} holds Python objects, which cannot be moved as bytes")
    if is_instance(x, "numpy.ma", "MaskedArray"):
        raise TypeError("a masked array would lose its mask; permute its data and mask apart")
    if writes and not x.flags.writeable:
        raise ValueError("the destination is read-only")
    # Swapped bytes are not the numbers that their name says.
    name = dtype_name(x.dtype.name if x.dtype.isnative else x.dtype.str, x.itemsize)
    if not writes:
        x = np.asarray(x) if _is_regular(x) else np.array(x)
    strides = element_strides(x.shape, x.strides, x.itemsize)
    return Array(x.__array_interface__["data"][0], x.shape, strides, name, HOST, owner=x)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> tuple[Any, int]:
    result = np.empty(shape, dtype or like.dtype)
    return result, result.__array_interface__["data"][0]
