"""The library's view of a request: its Quantization, and the parts that it has."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from permuted._arrays import dense_strides, native_dtype
from permuted._native import Operand, Quantization
from permuted._quantize.quantized import Recipe


class Part(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    bytes: int

    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.bytes == 0 or all(count == 1 or own == dense for count, own, dense in axes)

    def check(self, name: str, dtype: str, shape: Sequence[int]) -> None:
        """A part of one byte may also be held as uint8."""
        dtype = dtype.rpartition(":")[2]
        if dtype != self.dtype and (dtype != "uint8" or not self.is_narrow()):
            raise TypeError(f"{name}: it is {dtype}, but must be {self.dtype}")
        if tuple(shape) != self.shape and (self.shape or set(shape) != {1}):
            raise ValueError(f"{name}: it has the shape {tuple(shape)}, but needs {self.shape}")

    def is_narrow(self) -> bool:
        return self.dtype.startswith(("float8", "float4"))


class Given(NamedTuple):
    """A scale or a maximum."""

    name: str
    number: float | None = None  # None for an array,
    dtype: str = ""  # which has these.
    shape: tuple[int, ...] = ()


class Plan(NamedTuple):
    quantization: Quantization
    parts: dict[str, Part]


@functools.lru_cache(maxsize=1024)
def plan_for(
    recipe: Recipe,
    dtype: str,
    shape: tuple[int, ...],
    givens: tuple[Given, ...] = (),
    strides: tuple[tuple[str, tuple[int, ...]], ...] = (),
) -> Plan:
    """`strides` has pairs of a field and its value. Threads share the result: never change it."""
    if ":" in dtype:
        raise TypeError(f"dtype: {dtype.partition(':')[2]} must be float32, bfloat16 or float16")
    quantization = Quantization()
    for field, value in (*recipe._asdict().items(), ("dtype", dtype), ("shape", shape), *strides):
        setattr(quantization, field, value)
    for given in givens:
        operand = Operand(given.number, native_dtype(given.dtype), given.shape, ())
        setattr(quantization, given.name, operand)
    parts = {
        part.name: Part(part.dtype, tuple(part.shape), tuple(part.strides), part.bytes)
        for part in quantization.parts()
    }
    return Plan(quantization, parts)
