"""Nested tuples of integers: shapes, strides and coordinates."""

import math
import operator
from abc import ABC
from collections.abc import Iterator
from numbers import Integral
from typing import Any, TypeGuard

from permuted._symbols import is_recorded

# An integer, or a tuple of these. A coordinate may hold None, which stands for a whole mode.
IntTuple = Any


class Integer(ABC):  # noqa: B024 (it only classifies)
    """Any integer type but bool. Others may join it with `Integer.register`."""

    numerator, denominator = Integral.numerator, Integral.denominator

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        if other is bool:
            return False
        return issubclass(other, Integral) or NotImplemented


def is_int(x: object) -> TypeGuard[int]:
    return isinstance(x, Integer)


def is_tuple(x: object) -> TypeGuard[tuple[Any, ...]]:
    return isinstance(x, tuple)


def _modes(*tuples: IntTuple) -> Iterator[tuple[Any, ...]]:
    if not all(is_tuple(each) and len(each) == len(tuples[0]) for each in tuples):
        raise ValueError(f"{' and '.join(map(str, tuples))} must be nested alike")
    return zip(*tuples, strict=True)


def flatten(t: IntTuple) -> tuple[Any, ...]:
    return tuple(leaf for mode in t for leaf in flatten(mode)) if is_tuple(t) else (t,)


def plain(t: IntTuple) -> IntTuple:
    """With Python's own tuples and integers. A torch.Size or a NumPy integer prints otherwise."""
    if is_tuple(t):
        return tuple([plain(mode) for mode in t])
    if is_recorded(t):
        raise TypeError(
            "layout: torch.jit.trace would keep this extent for every later shape; if it never "
            "changes, pass int() of it"
        )
    return operator.index(t)


def signum(a: int) -> int:
    return (a > 0) - (a < 0)


def product(a: IntTuple) -> int:
    return int(math.prod(flatten(a)))


def tuple_max(a: IntTuple) -> int:
    return int(max(flatten(a)))


def has_none(a: IntTuple) -> bool:
    return any(leaf is None for leaf in flatten(a))


def inner_product(a: IntTuple, b: IntTuple) -> int:
    if is_tuple(a) or is_tuple(b):
        return sum(inner_product(*pair) for pair in _modes(a, b))
    return int(a * b)


def elem_scale(a: IntTuple, b: IntTuple) -> IntTuple:
    """Each leaf of `a` times the size of the same part of `b`."""
    return tuple(elem_scale(*pair) for pair in _modes(a, b)) if is_tuple(a) else a * product(b)


def shape_div(a: IntTuple, b: IntTuple) -> IntTuple:
    """What is left of the shape `a` when every `b`th index is taken."""
    if is_tuple(a) and is_tuple(b):
        return tuple(shape_div(*pair) for pair in _modes(a, b))
    divisor = product(b)
    if is_tuple(a):
        modes = []
        for mode in a:
            modes.append(shape_div(mode, divisor))
            divisor = shape_div(divisor, product(mode))
        return tuple(modes)
    if a % divisor and divisor % a:
        raise ValueError(f"shape_div: neither of {a} and {divisor} divides the other")
    return -(-a // divisor)


def prefix_product(a: IntTuple, init: IntTuple = 1) -> IntTuple:
    """The dense strides of a shape, from `init` on."""
    if is_tuple(init):
        return tuple(prefix_product(*pair) for pair in _modes(a, init))
    if not is_tuple(a):
        return init
    return tuple(prefix_product(mode, init * product(a[:i])) for i, mode in enumerate(a))


def idx2crd(idx: IntTuple, shape: IntTuple, stride: IntTuple = None) -> IntTuple:
    stride = prefix_product(shape) if stride is None else stride
    if is_tuple(idx):
        return tuple(idx2crd(*each) for each in _modes(idx, shape, stride))
    if is_tuple(shape):
        return tuple(idx2crd(idx, *pair) for pair in _modes(shape, stride))
    return idx // stride % shape


def crd2idx(crd: IntTuple, shape: IntTuple, stride: IntTuple = None) -> int:
    """An integer may stand for any part of a coordinate, and None counts as zero."""
    stride = prefix_product(shape) if stride is None else stride
    if is_tuple(crd):
        return sum(crd2idx(*each) for each in _modes(crd, shape, stride))
    index, offset = crd or 0, 0
    leaves = list(zip(flatten(shape), flatten(stride), strict=True))
    for extent, step in leaves[:-1]:
        index, digit = divmod(index, extent)
        offset += digit * step
    return offset + index * leaves[-1][1] if leaves else 0


def crd2crd(crd: IntTuple, dst_shape: IntTuple, src_shape: IntTuple = None) -> IntTuple:
    """The same coordinate, nested as `dst_shape` is."""
    if not is_tuple(crd):
        return idx2crd(crd, dst_shape) if is_tuple(dst_shape) else crd
    if is_tuple(dst_shape):
        sources = (None,) * len(crd) if src_shape is None else src_shape
        return tuple(crd2crd(*each) for each in _modes(crd, dst_shape, sources))
    if src_shape is None:
        raise ValueError(f"crd2crd: {crd} needs src_shape to become one index")
    return crd2idx(crd, src_shape)


def slice_(crd: IntTuple, trg: IntTuple) -> tuple[Any, ...]:
    """The parts of `trg` at which `crd` has None."""
    if is_tuple(crd):
        return tuple(part for pair in _modes(crd, trg) for part in slice_(*pair))
    return (trg,) if crd is None else ()
