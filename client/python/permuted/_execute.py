"""Runs a Permutation between two arrays, on the host or on their device."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from permuted import _patterns
from permuted._arrays import HOST, Array, joined, place_of
from permuted._clients import client_for
from permuted._frameworks import Framework, framework_of
from permuted._native import Permutation


class Pattern(NamedTuple):
    text: str
    sizes: tuple[tuple[str, int], ...]
    may_repeat: bool = True

    def check(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"pattern: {self.text!r} must be a string; permute takes axes")
        if not self.text:
            raise ValueError("pattern: it is empty")
        if not self.may_repeat and (new := _patterns.new_axes(self.text)):
            raise ValueError(f"pattern: '{new[0]}' is not in the source; only repeat adds axes")


Order = Pattern | Sequence[int]


def permutation_of(source: Array, order: Order) -> Permutation:
    permutation = Permutation(source.dtype, source.shape, source.strides)
    if isinstance(order, Pattern):
        order.check()
        permutation.pattern = order.text
        permutation.sizes = {name: operator.index(size) for name, size in order.sizes}
    elif not order and source.shape:
        raise ValueError(f"axes: none are given, but the shape {tuple(source.shape)} needs them")
    else:
        try:
            permutation.axes = order
        except TypeError:
            raise TypeError(f"axes: {order!r} must be a sequence of integers") from None
    return permutation


def _launch(permutation: Permutation, pointer: int, source: Array, others: Sequence[Array]) -> None:
    if source.device == HOST:
        return permutation.run_on_host(pointer, source.pointer)
    client = client_for(source.device)
    if not others and not source.is_unordered:
        return client.launch(permutation, pointer, source.pointer, source.stream)
    with joined([source, *others], source.device, source.stream):
        client.launch(permutation, pointer, source.pointer, source.stream)


def into_fresh(framework: Framework, x: Any, source: Array, permutation: Permutation) -> Any:
    result, pointer = framework.empty(x, permutation.result_shape())
    _launch(permutation, pointer, source, ())
    return result


def _check_destination(destination: Array, source: Array, shape: Sequence[int]) -> None:
    if tuple(destination.shape) != tuple(shape):
        raise ValueError(
            f"the destination has the shape {tuple(destination.shape)}, but needs {tuple(shape)}"
        )
    if destination.dtype != source.dtype:
        raise TypeError(f"the destination is {destination.dtype}, but the source {source.dtype}")
    if destination.device != source.device:
        raise ValueError(
            f"the destination is on {place_of(destination.device)}, "
            f"but the source on {place_of(source.device)}"
        )


def into(out: Any, source: Array, permutation: Permutation) -> None:
    framework = framework_of(out)
    destination = framework.describe(out, True)
    _check_destination(destination, source, permutation.result_shape())
    permutation.destination_strides = destination.strides
    if not permutation.may_overlap(destination.pointer, source.pointer):
        return _launch(permutation, destination.pointer, source, (destination,))
    permutation.destination_strides = ()
    temporary, pointer = framework.empty(out, destination.shape)
    _launch(permutation, pointer, source, (destination,))
    staged = framework.describe(temporary, False)
    into(out, staged, permutation_of(staged, range(len(staged.shape))))
