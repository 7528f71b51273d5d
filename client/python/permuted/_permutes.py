"""The calls that move data."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from permuted import _options, _patterns
from permuted._arrays import Array
from permuted._execute import Job
from permuted._frameworks import describe, framework_of, is_instance, needs_operator
from permuted._orders import Order, Pattern

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT")

_MISSING: Any = object()


@functools.cache
def _shortcut() -> Callable[[Any, Order], Any]:
    """An import statement would cost each call a microsecond."""
    from permuted._torch_shortcut import run

    return run


def _rank(x: Any) -> int:
    x = x[0] if isinstance(x, list | tuple) and x else x
    return len(x.shape if hasattr(x, "shape") else describe("x", x).shape)


def reversed_axes(x: Any) -> tuple[int, ...]:
    return tuple(range(_rank(x) - 1, -1, -1))


def _run(x: Any, order: Order, out: Any, options: Any) -> Any:
    torch = sys.modules.get("torch")
    if (
        out is None
        and not options
        and torch is not None
        and isinstance(x, torch.Tensor)
        and not torch.compiler.is_compiling()
        and (result := _shortcut()(x, order)) is not None
    ):
        return result
    if needs_operator(x, out, *_options.factors_in(options)):
        import permuted._torch_ops as torch_ops

        return torch_ops.run(x, order, out, options)
    return Job(x, order, options, out).run()


def split_keywords(
    pattern: str, keywords: dict[str, Any], may_repeat: bool = True
) -> tuple[Pattern, dict[str, Any]]:
    """A name that the pattern has is an axis, even if there is such an option."""
    options = {}
    for name in list(keywords):
        if (name == "out" or name in _options.NAMES) and not _patterns.has_axis(pattern, name):
            options[name] = keywords.pop(name)
    return Pattern(pattern, tuple(keywords.items()), may_repeat), options


def permute(
    x: ArrayT,
    axes: Sequence[int] | None = None,
    *,
    out: ArrayT | None = None,
    **options: Unpack[_options.Options],
) -> ArrayT:
    """`numpy.transpose(x, axes)` as a fresh, dense array of the same kind, or written into `out`.

    The work runs on the array's device and its framework's current stream. `out` may have any
    strides, and may overlap `x`. A list of equally shaped arrays gives a list, in one launch.

    The options work in the same pass. They cast and scale each element, pad the source, choose
    pages, or work in place: dtype, scale, bias, saturate, conjugate, pad_to, fill, pages,
    out_pages, page_axis and in_place.
    """
    if isinstance(axes, str):
        raise TypeError(f"axes: {axes!r} must be a sequence of integers; rearrange takes a pattern")
    if axes is None:
        axes = reversed_axes(x)
    elif not isinstance(axes, tuple) and isinstance(axes, numbers.Integral):
        axes = (int(axes),)
    result: ArrayT = _run(x, tuple(axes), out, options)
    return result


def _take_keyword(name: str, keywords: dict[str, Any]) -> Any:
    if name not in keywords:
        raise TypeError(f"{name}: this argument is missing")
    return keywords.pop(name)


def stacked_if_needed(x: Any, pattern: object, options: dict[str, Any]) -> Any:
    """A pattern applies to each array of a list. If it has an axis more, that is the list's."""
    if not (isinstance(x, list | tuple) and x and isinstance(pattern, str)):
        return x
    if _patterns.least_rank(pattern) != _rank(x) + 1:
        return x
    if options.get("in_place"):
        raise ValueError("in_place: this pattern stacks the list, which makes a new array")
    return framework_of(x[0]).stack(x)


def _run_pattern(x: Any, pattern: Any, keywords: dict[str, Any], may_repeat: bool) -> Any:
    # einops names these two. They are not plain parameters, so that an axis may have such a name.
    x = _take_keyword("tensor", keywords) if x is _MISSING else x
    pattern = _take_keyword("pattern", keywords) if pattern is _MISSING else pattern
    order, options = split_keywords(pattern, keywords, may_repeat)
    return _run(stacked_if_needed(x, pattern, options), order, options.pop("out", None), options)


def rearrange(x: ArrayT = _MISSING, pattern: str = _MISSING, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.rearrange`, with the result, `out` and options of `permute`."""
    result: ArrayT = _run_pattern(x, pattern, sizes_and_options, False)
    return result


def repeat(x: ArrayT = _MISSING, pattern: str = _MISSING, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.repeat`, with the result, `out` and options of `permute`."""
    result: ArrayT = _run_pattern(x, pattern, sizes_and_options, True)
    return result


def contiguous(x: ArrayT, **options: Unpack[_options.Options]) -> ArrayT:
    """A fresh, dense copy of any view."""
    return permute(x, range(_rank(x)), **options)


def _is_axes(b: Any, a: Any) -> bool:
    """A destination has the rank of its source, so a NumPy vector beside a matrix is none."""
    is_vector = is_instance(b, "numpy", "ndarray") and b.ndim == 1 and _rank(a) != 1
    is_sequence = is_vector or isinstance(b, list | tuple | range)
    return is_sequence and all(isinstance(n, numbers.Integral) for n in b)


def transpose(
    a: ArrayT, b: ArrayT | Sequence[int] | None = None, *, axes: Sequence[int] | None = None
) -> ArrayT:
    """NumPy's `transpose(a, axes)` and Numba's `transpose(a, b)`, which writes into `b`."""
    if _is_axes(b, a):
        if axes is not None:
            raise TypeError("axes: they are given twice")
        return permute(a, cast("Sequence[int]", b))
    return permute(a, axes, out=cast("ArrayT | None", b))


def copy(dst: ArrayT, src: Any) -> ArrayT:
    """`dst[...] = src` for any two views, which may overlap. Returns `dst`.

    `src` is broadcast, and cast if the types differ.
    """
    if needs_operator(src, dst):
        import permuted._torch_ops as torch_ops

        torch_ops.copy(dst, src)
        return dst
    shape = describe("dst", dst).shape

    def broadcast(source: Array) -> Array:
        _patterns.check_broadcast("src", source.shape, shape)
        axes = zip(source.shape, source.strides, strict=True)
        steps = [0 if extent == 1 else step for extent, step in axes]
        strides = ([0] * len(shape) + steps)[len(steps) :]
        return dataclasses.replace(source, shape=shape, strides=strides)

    describe("src", src)  # Refuses a list, by the argument's name.
    Job(src, range(len(shape)), {}, dst, broadcast).run()
    return dst
