"""The library sees only the stage of a staged output, so it cannot see what the output overlaps."""

import itertools
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from permuted._arrays import Array, bytes_at, width_of
from permuted._native import Permutation


def _bytes_of(array: Array) -> Sequence[Array]:
    if array.is_staged:
        return array.staged_for
    width = width_of(array.dtype)
    return [bytes_at(array.pointer, array.shape, [n * width for n in array.strides], width)]


def _check_within(name: str, part: Array) -> None:
    writing = Permutation("uint8", part.shape, ())
    writing.axes, writing.destination_strides = range(len(part.shape)), part.strides
    try:
        writing.check()
    except ValueError:
        raise ValueError(
            f"{name}: with strides of {tuple(part.strides[:-1])} bytes, the shape "
            f"{tuple(part.shape[:-1])} overlaps itself; each element needs its own place"
        ) from None


def _check_between(parts: Sequence[tuple[str, Array]]) -> None:
    """NumPy only compares the addresses, so they may be a GPU's."""
    import numpy

    def view_of(part: Array) -> Any:
        where = {"data": (part.pointer, True), "strides": tuple(part.strides)}
        interface = {"version": 3, "typestr": "|u1", "shape": tuple(part.shape), **where}
        return numpy.asarray(SimpleNamespace(__array_interface__=interface))

    views = [(name, view_of(part)) for name, part in parts]
    for (name, view), (other_name, other) in itertools.combinations(views, 2):
        if numpy.shares_memory(view, other):
            raise ValueError(f"{name}: it overlaps {other_name}; they may share no byte")


def check_staged_outputs(outputs: Iterable[tuple[str, Array]]) -> None:
    """Refuses an output that overlaps itself or another. Give all that a call writes, by name."""
    outputs = list(outputs)
    if not any(array.is_staged for _, array in outputs):
        return
    parts = [
        (name, part) for name, array in outputs if 0 not in array.shape for part in _bytes_of(array)
    ]
    for name, part in parts:
        _check_within(name, part)
    if len(parts) > 1:
        _check_between(parts)
