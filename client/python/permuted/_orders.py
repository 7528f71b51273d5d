"""The new order of an array's axes, in either of its forms."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from permuted import _patterns
from permuted._arrays import HOST, Array, native_dtype
from permuted._native import Permutation
from permuted._symbols import extent_of, is_compiling, is_recorded, is_symbol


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


def permutation_of(source: Array, order: Order | None) -> Permutation:
    """With no order, a layout is to give it."""
    permutation = Permutation(native_dtype(source.dtype), source.shape, source.strides)
    if isinstance(order, Pattern):
        order.check()
        permutation.pattern = order.text
        try:
            permutation.sizes = {name: operator.index(size) for name, size in order.sizes}
        except TypeError:
            raise TypeError(f"sizes: {dict(order.sizes)} must be 64-bit integers") from None
    elif order is not None:
        if not order and source.shape:
            raise ValueError(f"axes: none are given, but the shape is {tuple(source.shape)}")
        try:
            permutation.axes = order
        except TypeError:
            raise TypeError(f"axes: {order!r} must be a sequence of integers") from None
    return permutation


def steps_for(shape: Sequence[int], order: Order) -> _patterns.Steps:
    # The library's messages are the better ones, but it takes no symbolic sizes.
    sizes = [size for _, size in order.sizes] if isinstance(order, Pattern) else []
    if not is_compiling() and not any(is_symbol(n) for n in (*shape, *sizes)):
        permutation_of(Array(0, shape, (), "uint8", HOST), order).result_shape()
    if isinstance(order, Pattern):
        order.check()
        return _patterns.steps_of(order.text, shape, {k: extent_of(n) for k, n in order.sizes})
    if any(is_recorded(axis) for axis in order):
        raise TypeError("axes: torch.jit.trace cannot follow one that is a tensor; pass integers")
    return _patterns.steps_by_axes([operator.index(axis) for axis in order], shape)
