"""The calls that move data."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from permuted import _options, _patterns
from permuted._execute import Job
from permuted._frameworks import framework_of, needs_operator
from permuted._orders import Order, Pattern

if TYPE_CHECKING:
    from typing_extensions import Unpack

ArrayT = TypeVar("ArrayT")


@functools.cache
def _shortcut() -> Callable[[Any, Order], Any]:
    """An import statement would cost each call a microsecond."""
    from permuted._torch_shortcut import run

    return run


def _rank(x: Any) -> int:
    x = x[0] if isinstance(x, list | tuple) and x else x
    return len(x.shape if hasattr(x, "shape") else framework_of(x).describe(x, False).shape)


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
    return Job(x, order, options).run(out)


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
    axes: Sequence[int],
    *,
    out: ArrayT | None = None,
    **options: Unpack[_options.Options],
) -> ArrayT:
    """`numpy.transpose(x, axes)` as a fresh, dense array of the same kind, or written into `out`.

    The work runs on the array's device and its framework's current stream. `out` may have any
    strides, and may overlap `x`. A list of equally shaped arrays gives a list, in one launch.

    The options work in the same pass. They cast and scale each element, pad the source, choose
    pages, or work in place. `Options` in permuted._options lists them.
    """
    if isinstance(axes, str):
        raise TypeError(f"axes: {axes!r} must be a sequence of integers; rearrange takes a pattern")
    result: ArrayT = _run(x, tuple(axes), out, options)
    return result


def rearrange(x: ArrayT, pattern: str, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.rearrange`, with the result, `out` and options of `permute`."""
    order, options = split_keywords(pattern, sizes_and_options, False)
    result: ArrayT = _run(x, order, options.pop("out", None), options)
    return result


def repeat(x: ArrayT, pattern: str, /, **sizes_and_options: Any) -> ArrayT:
    """`einops.repeat`, with the result, `out` and options of `permute`."""
    order, options = split_keywords(pattern, sizes_and_options)
    result: ArrayT = _run(x, order, options.pop("out", None), options)
    return result


def contiguous(x: ArrayT, **options: Unpack[_options.Options]) -> ArrayT:
    """A fresh, dense copy of any view."""
    return permute(x, range(_rank(x)), **options)


def transpose(a: ArrayT, b: ArrayT | None = None) -> ArrayT:
    """The transpose of a matrix, in `b` if it is given. It is queued on `a`'s stream."""
    if _rank(a) != 2:
        raise ValueError(f"a: it must be a matrix, but has rank {_rank(a)}")
    return permute(a, (1, 0), out=b)


def copy(dst: ArrayT, src: Any) -> ArrayT:
    """`dst[...] = src` for any two views, which may overlap. Returns `dst`.

    `src` is broadcast, and cast if the types differ.
    """
    if needs_operator(src, dst):
        import permuted._torch_ops as torch_ops

        torch_ops.copy(dst, src)
        return dst
    source = framework_of(src).describe(src, False)
    shape = framework_of(dst).describe(dst, False).shape
    _patterns.check_broadcast("src", source.shape, shape)
    steps = [0 if n == 1 else step for n, step in zip(source.shape, source.strides, strict=True)]
    strides = ([0] * len(shape) + steps)[len(steps) :]
    Job(src, range(len(shape)), {}, dataclasses.replace(source, shape=shape, strides=strides)).run(
        dst
    )
    return dst
