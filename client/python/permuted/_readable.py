"""What a call only reads may have any strides, and any type that converts exactly.

The library takes fewer forms. An array in another form is copied, by a launch of its own.
"""

import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from permuted import _options
from permuted._arrays import NAMED_TYPES, Array, width_of
from permuted._frameworks import describe, is_instance

# From an argument's name, its array and a type or None, to a dense copy where the call runs.
Copier = Callable[[str, Any, str | None], Any]

SEQUENCES = (list, tuple, range)


def _is_integer(dtype: str) -> bool:
    return dtype in NAMED_TYPES and "int" in dtype


def _index_type(name: str, dtype: str) -> str:
    """A uint64 that int64 cannot hold saturates, so its page is still skipped."""
    if not _is_integer(dtype):
        raise TypeError(f"{name}: the indices are {dtype}, but must be integers")
    return "int32" if width_of(dtype) < 4 or dtype == "int32" else "int64"


def _listed_index(name: str, index: Any) -> int:
    """One that int64 cannot hold names no page."""
    if isinstance(index, bool) or not hasattr(index, "__index__"):
        raise TypeError(f"{name}: the index {index!r} must be an integer")
    return operator.index(index) if 0 <= index < 2**63 else -1


def _are_integers(values: Any) -> bool:
    if isinstance(values, SEQUENCES):
        return all(_are_integers(each) for each in values)
    return isinstance(values, numbers.Integral) and -(2**63) <= int(values) < 2**63


def type_of_listed(name: str, values: Sequence[Any], sides: Sequence[str]) -> str:
    """A listed factor gives the bits that each of its numbers would between these sides."""
    if name not in _options.FACTORS or (_is_integer(sides[-1]) and _are_integers(values)):
        return "int64"
    is_narrow = all(
        width_of(each) < 4 or each in ("float32", "complex32", "complex64") for each in sides
    )
    return "float32" if is_narrow else "float64"


def from_sequence(name: str, values: Sequence[Any], like: Any, sides: Sequence[str]) -> Any:
    """An array where `like` is, if its framework can do that."""
    if name not in _options.FACTORS:
        values = [_listed_index(name, index) for index in values]
    try:
        return _array_beside(like, values, type_of_listed(name, values, sides))
    except (TypeError, ValueError) as error:
        refusal = TypeError if isinstance(error, TypeError) else ValueError
        raise refusal(f"{name}: a list must hold real numbers, nested evenly: {error}") from None


def _array_beside(like: Any, values: Sequence[Any], dtype: str) -> Any:
    if is_instance(like, "torch", "Tensor"):
        import torch

        return torch.tensor(values, dtype=getattr(torch, dtype), device=like.device)
    if is_instance(like, "cupy", "ndarray"):
        import cupy

        with like.device:
            return cupy.asarray(values, dtype)
    import numpy

    return numpy.asarray(values, dtype)


def _factor(name: str, value: Any, array: Array, copy: Copier) -> Any:
    return value if min(array.strides, default=0) >= 0 else copy(name, value, array.dtype)


def _indices(name: str, value: Any, array: Array, copy: Copier) -> Any:
    dtype = _index_type(name, array.dtype)
    return value if dtype == array.dtype and array.is_dense() else copy(name, value, dtype)


def operands(
    options: _options.Options, like: Any, sides: Sequence[str], copy: Copier
) -> dict[str, Any]:
    """The factors and page indices that had to be made anew, by their names."""
    made = {}
    for name in _options.OPERANDS:
        given: Any = options.get(name)
        if given is None or (name in _options.FACTORS and isinstance(given, numbers.Number)):
            continue
        value = from_sequence(name, given, like, sides) if isinstance(given, SEQUENCES) else given
        read = _factor if name in _options.FACTORS else _indices
        value = read(name, value, describe(name, value).as_numbers(), copy)
        if value is not given:
            made[name] = value
    return made


def alike(members: Sequence[Any], described: Sequence[Array], copy: Copier) -> list[Any]:
    """One launch has one set of strides. So in a list that has several, all become dense."""
    native = [each.as_numbers() for each in described]
    if len({(tuple(each.shape), each.dtype) for each in native}) != 1:
        raise ValueError("x: a list needs one or more arrays of one shape and type")
    return [
        member
        if array.is_dense() and not array.is_conjugated and array.dtype == native[0].dtype
        else copy("x", member, None if array.dtype == native[0].dtype else native[0].dtype)
        for member, array in zip(members, described, strict=True)
    ]
