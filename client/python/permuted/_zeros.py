"""A kernel leaves a skipped page alone. So a fresh result that may have one starts as zeros."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

from permuted._arrays import HOST, Array, joined, width_of
from permuted._clients import client_for
from permuted._frameworks import describe, is_instance
from permuted._native import Permutation, Pointers


def may_skip(indices: Array, pages: int) -> bool:
    """Only indices on the host can be read without a wait."""
    if indices.device != HOST:
        return True
    kind = ctypes.c_int32 if indices.dtype == "int32" else ctypes.c_int64
    values = (kind * indices.shape[0]).from_address(indices.pointer)[:]
    return bool(values) and (min(values) < 0 or max(values) >= pages)


def _clear_by_kernel(array: Array, size: int) -> None:
    """It pads an empty source."""
    padding: Any = Permutation("uint8", [0], ())
    padding.axes, padding.padded_shape = [0], [size]
    pointers = Pointers([[0], [array.pointer], [], [], [], []], False)
    with joined([array], array.stream):
        client_for(array.device).launch(padding, pointers, array.stream)


def cleared(fresh: Any) -> Any:
    """Zeroes each byte of a dense array, in the order of its stream, and returns it."""
    if is_instance(fresh, "torch", "Tensor"):
        import torch

        # PyTorch cannot fill each of its narrow types.
        words = {1: torch.uint8, 2: torch.int16}.get(fresh.itemsize)
        (fresh if words is None else fresh.view(words)).zero_()
        return fresh
    if is_instance(fresh, "numpy", "ndarray"):
        fresh.reshape(-1).view("uint8").fill(0)
        return fresh
    array = describe("the result", fresh)
    size = math.prod(array.shape) * width_of(array.dtype)
    if array.device == HOST:
        ctypes.memset(array.pointer, 0, size)
    elif is_instance(fresh, "cupy", "ndarray"):
        with fresh.device:
            fresh.data.memset_async(0, size)
    else:
        _clear_by_kernel(array, size)
    return fresh


def clearing(allocate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda like: cleared(allocate(like))
