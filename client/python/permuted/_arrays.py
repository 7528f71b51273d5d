"""Any framework's array as plain numbers."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from permuted import _native
from permuted._native import Permutation

HOST = -1

NAMED_TYPES = {
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("bool", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    *("float8_e8m0fnu", "complex32", "complex64", "complex128"),
}


@dataclass(slots=True)
class Array:
    pointer: int
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.
    dtype: str
    device: int  # Or HOST.
    stream: int = 0  # Where its framework queues work. 0 is the legacy default stream.
    owner: Any = None  # Keeps borrowed memory alive.
    # The host must wait for our work: it reads the memory itself, or cannot be told of our stream.
    is_unordered: bool = False
    is_host_visible: bool = False  # Managed or mapped memory, which the CPU can work on too.
    is_on_host: bool = False  # It is host memory, described as `device` sees it.
    is_pinned: bool = False  # And kernels reach it where it lies.
    is_conjugated: bool = False
    # The array could not be used as it lies, so this describes a dense copy of it.
    is_staged: bool = False
    staged_for: Sequence["Array"] = ()  # The bytes that the stage of an output is copied back to.
    after_write: Callable[[], None] | None = None  # Tells its framework, or copies the stage back.
    # Set if the bytes of its elements are swapped. It stages them in this machine's order.
    stage_unswapped: Callable[[], "Array"] | None = None

    def kind(self) -> object:
        """What the members of a list must have in common."""
        return tuple(self.shape), tuple(self.strides), self.dtype, self.is_conjugated

    def queue(self) -> tuple[int, int, int]:
        return self.device, self.stream, self.pointer

    def as_numbers(self) -> "Array":
        return self.stage_unswapped() if self.stage_unswapped else self

    def is_dense(self) -> bool:
        if not self.strides or 0 in self.shape:
            return True
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(extent == 1 or stride == dense for extent, stride, dense in axes)

    def allow_for_view(self, permutation: Permutation) -> None:
        """Its memory may hold the conjugates of what it shows. A second call undoes it."""
        if self.is_conjugated:
            permutation.conjugates = not permutation.conjugates

    def allow_for_written_view(self, permutation: Permutation) -> None:
        """The conjugate of a product is the product of the conjugates."""
        self.allow_for_view(permutation)
        if self.is_conjugated:
            permutation.scale_imaginary = -permutation.scale_imaginary
            permutation.beta_imaginary = -permutation.beta_imaginary


def bytes_at(pointer: int, shape: Sequence[int], byte_strides: Sequence[int], width: int) -> Array:
    """The bytes of each element are along one more axis."""
    return Array(pointer, [*shape, width], [*byte_strides, 1], "uint8", HOST)


def dtype_name(name: str, itemsize: int) -> str:
    """A type that the library has no name for is moved as opaque bits, but keeps its own name."""
    if name in NAMED_TYPES:
        return name
    if itemsize not in (1, 2, 4, 8, 16):
        raise TypeError(f"dtype: {name} has {itemsize} bytes, but elements have 1, 2, 4, 8 or 16")
    return f"bits{8 * itemsize}:{name}"


def native_dtype(name: str) -> str:
    return name.partition(":")[0]


def width_of(name: str) -> int:
    """In bytes. Each name but bool's starts with its kind and its bits."""
    bits = re.search(r"\d+", name)
    return int(bits[0]) // 8 if bits else 1


def dense_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def element_strides(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> list[int]:
    if any(stride % itemsize for extent, stride in zip(shape, strides, strict=True) if extent > 1):
        raise ValueError(f"strides: {tuple(strides)} bytes must be whole elements of {itemsize}")
    return [stride // itemsize for stride in strides]


def place_of(device: int) -> str:
    return "the host" if device == HOST else f"cuda:{device}"


def wait_for(array: Array) -> None:
    """Returns once the work that is queued on the array's stream is done."""
    _native.synchronize(array.queue())


@contextlib.contextmanager
def joined(arrays: Sequence[Array], stream: int) -> Iterator[None]:
    """Work that is queued on `stream` within takes its turn on every array's own stream."""
    if not arrays:
        yield
        return
    ours = (arrays[0].device, stream, arrays[0].pointer)
    others = {array.stream: array.queue() for array in arrays if array.stream != stream}
    for other in others.values():
        _native.order_streams(other, ours)
    yield
    for other in others.values():
        _native.order_streams(ours, other)
    if any(array.is_unordered for array in arrays):
        _native.synchronize(ours)


def prefer_huge_pages(fresh: Array) -> None:
    if fresh.device == HOST and fresh.is_dense():
        _native.prefer_huge_pages(fresh.pointer, math.prod(fresh.shape) * width_of(fresh.dtype))
