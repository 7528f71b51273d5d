"""The types and shapes in which a caller may hold an array. All frameworks ask here."""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from permuted._patterns import product
from permuted._quantize.quantized import Recipe

_SOURCE_TYPES = ("float32", "bfloat16", "float16")
_EXACT_IN_FLOAT32 = (
    *("bfloat16", "float16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"),
    *("bool", "int8", "uint8", "int16", "uint16"),
)


def type_of_source(held: str) -> str:
    """The type in which `x` is quantised."""
    return held if held in _SOURCE_TYPES else type_of_given(held)


def type_of_given(held: str) -> str:
    """The type in which a `scale` or a `maximum` is read. The library refuses all but float32."""
    return "float32" if held in _EXACT_IN_FLOAT32 else held


def givens_behind(name: str, scale: Any, maximum: Any) -> list[Any]:
    """Those that a part depends on. The maximum that is found has none, so steps form no chain."""
    return [] if name == "maximum" else [scale, maximum]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def check_type(name: str, held: str, needed: str) -> None:
    """Codes may be held as bytes. Not 8-bit ones as int8, which is how integer weights look."""
    held = held.rpartition(":")[2]
    as_bytes = {"float8": ("uint8",), "float4": ("uint8", "int8")}.get(needed[:6], ())
    if held != needed and held not in as_bytes:
        raise TypeError(f"{name}: it is {held}, but must be {needed}")


def check_read_type(name: str, held: str, needed: str) -> None:
    """For a part that is only read. One that is needed as float32 may then have to be cast."""
    if needed == "float32" and held == "uint8":
        raise TypeError(
            f"{name}: uint8 may hold numbers or the bytes of float8_e8m0fnu; give it its own type"
        )
    if needed != "float32" or held not in _EXACT_IN_FLOAT32:
        check_type(name, held, needed)


def is_blocked(recipe: Recipe, name: str) -> bool:
    """Blocked scales are one run of memory, which others often show as a matrix."""
    return recipe.scale_layout == "blocked_scales" and "scales" in name


def check_shape(
    name: str,
    held: Sequence[Any],
    needed: Sequence[Any],
    may_split: bool,
    agree: Callable[[Any, Any], bool] = operator.eq,
) -> None:
    """Either shape may have further axes of 1 at its end. `may_split` is for the last axis.

    `agree` compares two extents.
    """
    seen, rank = tuple(held), len(needed)
    if may_split and len(seen) > rank:
        seen = (*seen[: rank - 1], product(seen[rank - 1 :]))
    wanted = tuple(needed) + (1,) * (len(seen) - rank)
    if not all(map(agree, seen + (1,) * (rank - len(seen)), wanted)):
        raise ValueError(f"{name}: it has the shape {tuple(held)}, but needs {tuple(needed)}")
