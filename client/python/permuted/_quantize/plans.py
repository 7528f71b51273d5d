"""The library's view of a request: its Quantization, and the parts that it has."""

from typing import NamedTuple

from permuted._arrays import dense_strides, native_dtype
from permuted._native import Operand, Quantization
from permuted._quantize.forms import is_blocked
from permuted._quantize.quantized import Recipe


class Part(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    bytes: int
    is_blocked: bool = False

    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.bytes == 0 or all(count == 1 or own == dense for count, own, dense in axes)

    def is_narrow(self) -> bool:
        return self.dtype.startswith(("float8", "float4"))


class Given(NamedTuple):
    """A scale or a maximum."""

    name: str
    number: float | None = None  # None for an array,
    dtype: str = ""  # which has these.
    shape: tuple[int, ...] = ()


def quantization_for(
    recipe: Recipe,
    dtype: str,
    shape: tuple[int, ...],
    givens: tuple[Given, ...] = (),
    strides: tuple[tuple[str, tuple[int, ...]], ...] = (),
) -> Quantization:
    """`strides` has pairs of a field and its value."""
    if ":" in dtype:
        raise TypeError(f"dtype: {dtype.partition(':')[2]} must be float32, bfloat16 or float16")
    quantization = Quantization()
    for field, value in (*recipe._asdict().items(), ("dtype", dtype), ("shape", shape), *strides):
        setattr(quantization, field, value)
    for given in givens:
        operand = Operand(given.number, native_dtype(given.dtype), given.shape, ())
        setattr(quantization, given.name, operand)
    return quantization


def parts_for(
    recipe: Recipe, dtype: str, shape: tuple[int, ...], givens: tuple[Given, ...] = ()
) -> dict[str, Part]:
    """As quantize allocates them."""
    return {
        each.name: Part(
            each.dtype,
            tuple(each.shape),
            tuple(each.strides),
            each.bytes,
            is_blocked(recipe, each.name),
        )
        for each in quantization_for(recipe, dtype, shape, givens).parts()
    }


def types_of_parts(recipe: Recipe, dtype: str, givens: tuple[Given, ...] = ()) -> dict[str, str]:
    """They do not depend on the shape, so a tracer may ask."""
    return {name: part.dtype for name, part in parts_for(recipe, dtype, (1, 1), givens).items()}
