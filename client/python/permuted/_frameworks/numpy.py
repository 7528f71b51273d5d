import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from permuted._arrays import HOST, Array, bytes_at, element_strides
from permuted._frameworks import dtypes
from permuted._frameworks.instances import is_instance
from permuted._native import address_of_buffer


def _is_regular(x: Any) -> bool:
    """A field of a record, or a view of raw bytes, may not be."""
    address = x.__array_interface__["data"][0]
    alignment = x.itemsize // 2 if x.dtype.kind == "c" and x.dtype.isnative else x.itemsize
    steps = (stride for extent, stride in zip(x.shape, x.strides, strict=True) if extent > 1)
    return not (address % min(alignment, 8) or any(stride % x.itemsize for stride in steps))


def needs_stage(x: Any, writes: bool) -> bool:
    return not _is_regular(x) or (writes and dtypes.has_holes(x.dtype))


def _as_it_lies(x: Any) -> Array:
    strides = element_strides(x.shape, x.strides, x.itemsize)
    pointer = x.__array_interface__["data"][0]
    return Array(pointer, x.shape, strides, dtypes.name_of(x.dtype), HOST, owner=x)


def _staged(x: Any, dtype: Any, writes: bool) -> Array:
    stage = x.astype(dtype, order="C")
    array = _as_it_lies(stage)
    array.is_staged = True
    if writes:
        array.after_write = functools.partial(_copy_fields, x, stage)
        array.staged_for = [
            bytes_at(each.__array_interface__["data"][0], each.shape, each.strides, each.itemsize)
            for each in _fields_of(x)
        ]
    return array


def _fields_of(x: Any) -> list[Any]:
    """Views that have no holes, and together hold all that `x` does."""
    if not dtypes.has_holes(x.dtype):
        return [x]
    return [view for name in x.dtype.names for view in _fields_of(x[name])]


def _copy_fields(destination: Any, source: Any) -> None:
    """NumPy itself may copy whole records, holes and all."""
    for field, values in zip(_fields_of(destination), _fields_of(source), strict=True):
        field[...] = values


def _refuse_mask(x: Any) -> None:
    if is_instance(x, "numpy.ma", "MaskedArray"):
        raise TypeError("a masked array would lose its mask; permute its data and mask apart")


def describe(x: Any, writes: bool) -> Array:
    _refuse_mask(x)
    if writes and not (isinstance(x, np.ndarray) and x.flags.writeable):
        raise ValueError("the destination is read-only")
    x = np.asarray(x)
    dtypes.name_of(x.dtype)  # Refuses a type before any of it is copied.
    array = _staged(x, x.dtype, writes) if needs_stage(x, writes) else _as_it_lies(x)
    if not x.dtype.isnative:
        array.stage_unswapped = functools.partial(_staged, x, x.dtype.newbyteorder("="), writes)
    return array


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    if dtype and dtype.startswith(("bfloat", "float8")) and dtype not in np.sctypeDict:
        raise TypeError(f"dtype: NumPy has {dtype} only once you have imported ml_dtypes")
    return np.empty(shape, dtype or like.dtype)


def stack(arrays: Sequence[Any]) -> Any:
    return np.stack(arrays)


# For views: see _views.py.
def strides_of(x: Any) -> Any:
    _refuse_mask(x)
    return x.strides


def reshape(x: Any, shape: Sequence[int]) -> Any:
    """A subclass such as numpy.matrix would keep its own rank."""
    return np.asarray(x).reshape(shape)


is_dense = operator.attrgetter("flags.c_contiguous")
broadcast, transpose = np.broadcast_to, np.transpose

# The rest is for calls that recur: see _recurring.py.
PLAIN_TYPES = (np.ndarray,)
is_watched = needs_gradient = after_write = None
_WRITEABLE = 0x400
_ADDED_BY_A_LIBRARY = 2  # As ml_dtypes adds bfloat16.


def read(x: Any) -> tuple[int, int, tuple[Any, ...]] | None:
    """Only for types that their number stands for."""
    dtype = x.dtype
    if not dtype.isnative or (dtype.kind not in "biufc" and dtype.isbuiltin != _ADDED_BY_A_LIBRARY):
        return None
    # To ask for the flag `writeable` by name would warn of a result of broadcast_arrays.
    return address_of_buffer(x), 0, (x.shape, x.strides, dtype.num, x.flags.num & _WRITEABLE)


def allocator(like: Any, shape: Sequence[int], dtype: str | None) -> Callable[[Any], Any]:
    extents, kind = tuple(shape), empty(like, (0,), dtype).dtype
    return lambda x: np.empty(extents, kind if dtype else x.dtype)


def allocator_of_part(_: Any, part: Any) -> Callable[[Any], Any]:
    dtype, strides = dtypes.type_and_strides(part)
    if strides is None:
        return lambda _: np.empty(part.shape, dtype)
    return lambda _: np.ndarray(part.shape, dtype, np.empty(part.bytes, np.uint8).data, 0, strides)
